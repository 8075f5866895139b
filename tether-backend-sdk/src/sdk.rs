//! Installing and finding the Agent SDK.

use std::path::{Path, PathBuf};

use tether_claude::cli::supported;
use tether_claude::{Config, Version};
use tether_core::{Error, ErrorKind, Json, Remedy, Result};

/// The one version of the Agent SDK that is run. The bridge relies on more than its types promise.
pub const SDK_VERSION: Version = supported::version(supported::AGENT_SDK);

const PACKAGE: &str = "@anthropic-ai/claude-agent-sdk";

/// Installs the SDK into tether's own folder with npm, and returns the folder that it is in.
#[cfg(feature = "install")]
pub async fn install(config: &Config) -> Result<PathBuf> {
    let dir = own_dir(config)?;
    let staged = tether_claude::install::stage(PACKAGE, &SDK_VERSION, &dir).await?;
    locate(config, Some(staged.path())).await?;
    staged.commit().await.map(|()| dir)
}

fn own_dir(config: &Config) -> Result<PathBuf> {
    Ok(config.home_dir()?.join("agent-sdk"))
}

/// The entry file of the SDK in `dir`, or else of tether's own.
pub(crate) async fn locate(config: &Config, dir: Option<&Path>) -> Result<PathBuf> {
    let (dir, advice, remedy) = match dir {
        Some(dir) => (
            std::path::absolute(dir).map_err(|error| Error::io(format!("use {dir:?}"), error))?,
            format!(
                "run `npm install {PACKAGE}@{SDK_VERSION}` there, or name the folder that holds \
                 its node_modules"
            ),
            Remedy::NameSdk,
        ),
        None => (own_dir(config)?, "install it".to_owned(), Remedy::InstallSdk),
    };
    let unusable = |kind, fault: &str| {
        Error::new(kind, format!("the Agent SDK in {} {fault}; {advice}", dir.display()))
            .with_remedy(remedy.clone())
    };
    let package = dir.join("node_modules").join(PACKAGE);
    let entry = package.join("sdk.mjs");
    let missing = |error| unusable(ErrorKind::NotInstalled, "was not found").with_source(error);
    tokio::fs::metadata(&entry).await.map_err(missing)?;
    let manifest =
        tokio::fs::read_to_string(package.join("package.json")).await.map_err(missing)?;
    let manifest = manifest.parse::<Json>().unwrap_or_default();
    match manifest.str("version").and_then(|version| version.parse::<Version>().ok()) {
        Some(version) if version == SDK_VERSION => Ok(entry),
        Some(version) => Err(unusable(
            ErrorKind::UnsupportedVersion,
            &format!("is {version}, and tether runs only {SDK_VERSION}"),
        )),
        None => Err(unusable(ErrorKind::NotInstalled, "is damaged")),
    }
}
