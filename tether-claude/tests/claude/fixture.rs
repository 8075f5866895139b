//! A scratch home with a fake Claude Code, and a scripted user.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::TempDir;
use tether_claude::accounts::Roster;
use tether_claude::login::Method;
use tether_claude::{Config, Dialog};
use tether_core::Result;
use tether_core::backend::async_trait;

pub(crate) const RIGHT_CODE: &str = "right#state";

pub(crate) struct Fixture(TempDir);

impl Fixture {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn roster(&self) -> Roster {
        self.roster_with(&[])
    }

    pub(crate) fn roster_with(&self, variables: &[(&str, &str)]) -> Roster {
        let fake = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fake-claude");
        let base = [("PATH", "/usr/bin:/bin"), ("HOME", self.0.path().to_str().unwrap())];
        let config = Config::new().claude(fake).home(self.path("tether"));
        Roster::new(config.environment(base.iter().chain(variables).copied()))
    }

    /// A roster on which these accounts are logged in.
    pub(crate) async fn ready(&self, names: &[&str]) -> Roster {
        let roster = self.roster();
        for name in names {
            roster.add(name, Method::default()).await.unwrap();
            roster.login(Some(name), None, &User::types(&[RIGHT_CODE])).await.unwrap();
        }
        roster
    }
}

/// Gives its answers in order, and then stays silent. `cancel` cancels.
pub(crate) struct User {
    answers: Mutex<VecDeque<&'static str>>,
    seen: Mutex<Vec<String>>,
}

impl User {
    pub(crate) fn types(answers: &[&'static str]) -> Self {
        Self { answers: Mutex::new(answers.iter().copied().collect()), seen: Mutex::default() }
    }

    pub(crate) fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

#[async_trait]
impl Dialog for User {
    async fn tell(&self, text: &str) {
        self.seen.lock().unwrap().push(text.to_owned());
    }

    async fn ask(&self, question: &str) -> Result<Option<String>> {
        self.tell(question).await;
        let answer = self.answers.lock().unwrap().pop_front();
        let Some(answer) = answer else { return std::future::pending().await };
        Ok((answer != "cancel").then(|| answer.to_owned()))
    }

    async fn confirm(&self, question: &str) -> Result<bool> {
        self.tell(question).await;
        Ok(self.answers.lock().unwrap().pop_front().expect("an unexpected question") == "yes")
    }
}
