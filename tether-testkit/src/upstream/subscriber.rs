//! A CLI that runs as a subscriber's does: on a stored login, with no base URL.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, fs, io};

use serde_json::{Value, json};
use tether_core::clock;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_util::task::AbortOnDropHandle;

use super::state::Shared;
use super::subscription::Subscription;
use super::{Gate, Plan, Upstream};
use crate::sandbox::{PASSED, Sandbox};

const HOSTS: [&str; 2] = ["api.anthropic.com", "platform.claude.com"];
const MAX_HEAD_BYTES: u64 = 16 << 10;

/// The account of [`Upstream::subscribe`]. Dropping it closes its proxy.
///
/// The proxy is itself the far end of every tunnel: nothing leaves loopback.
pub struct Subscriber {
    shared: Arc<Shared>,
    environment: Vec<(OsString, OsString)>,
    home: PathBuf,
    _proxy: AbortOnDropHandle<()>,
}

impl Upstream {
    /// Stores a placeholder login in `sandbox`, and from now on serves only that account.
    ///
    /// # Errors
    ///
    /// Fails if no port can be bound, or the sandbox cannot be written to.
    pub async fn subscribe(&self, sandbox: &Sandbox, plan: Plan) -> io::Result<Subscriber> {
        let made = rcgen::generate_simple_self_signed(HOSTS.map(str::to_owned));
        let made = made.map_err(io::Error::other)?;
        let certificate = sandbox.tmp().join("stand-in.pem");
        fs::write(&certificate, made.cert.pem())?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "the other provider takes far longer to build")]
        let tls = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(vec![made.cert.into()], key))
            .map_err(io::Error::other)?;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut environment = sandbox.env(self.url());
        environment.retain(|(name, _)| !PASSED.iter().any(|passed| name == passed));
        environment.extend([
            ("HTTPS_PROXY".into(), format!("http://{}", listener.local_addr()?).into()),
            ("NODE_EXTRA_CA_CERTS".into(), certificate.into()),
        ]);
        self.shared.lock().subscription = Some(Subscription { plan, ..Subscription::default() });
        let proxy = tokio::spawn(proxy(listener, Arc::new(tls).into(), self.address));
        let subscriber = Subscriber {
            shared: self.shared.clone(),
            environment,
            home: sandbox.home().to_owned(),
            _proxy: AbortOnDropHandle::new(proxy),
        };
        subscriber.sign_in(None, Subscriber::EMAIL, Duration::from_hours(24))?;
        Ok(subscriber)
    }
}

impl Subscriber {
    /// The address of the login that the sandbox starts with.
    pub const EMAIL: &str = "subscriber@example.com";

    /// The complete environment for the CLI, in place of [`Sandbox::env`]. None of it has to be
    /// passed on by name.
    pub fn env(&self) -> Vec<(OsString, OsString)> {
        self.environment.clone()
    }

    /// Stores a login in a profile folder, or else in the sandbox's home. The CLI renews it once it
    /// has lasted for `lifetime`.
    ///
    /// # Errors
    ///
    /// Fails if the profile cannot be written to.
    pub fn sign_in(
        &self,
        profile: Option<&Path>,
        email: &str,
        lifetime: Duration,
    ) -> io::Result<()> {
        let login = self.change(|account| {
            json!({"claudeAiOauth": {
                "accessToken": account.access_token(),
                "refreshToken": account.refresh_token(),
                "expiresAt": clock::to_unix(SystemTime::now() + lifetime) * 1000,
                "scopes": ["user:inference", "user:profile"],
                "subscriptionType": format!("{:?}", account.plan).to_lowercase(),
            }})
        });
        let folder = profile.map_or_else(|| self.home.join(".claude"), Path::to_owned);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(".credentials.json"), login.to_string())?;

        let mut state: Value = serde_json::from_slice(&fs::read(self.home.join(".claude.json"))?)?;
        state["oauthAccount"] =
            json!({"accountUuid": email, "organizationUuid": email, "emailAddress": email});
        fs::write(profile.unwrap_or(&self.home).join(".claude.json"), state.to_string())
    }

    /// Sets a remote flag, which the CLI fetches as it starts and applies at the latest next time.
    pub fn set_flag(&self, name: &str, value: impl Into<Value>) {
        self.change(|account| account.flags.insert(name.to_owned(), value.into()));
    }

    /// Sets the organisation's managed settings. Only on [`Plan::Team`] does the CLI ask for them.
    pub fn set_managed_settings(&self, settings: Value) {
        self.change(|account| account.managed_settings = Some(settings));
    }

    /// Uses up the five-hour window, so that every later request is billed to usage credits.
    pub fn use_up(&self) {
        self.use_up_until(SystemTime::now() + Duration::from_hours(1));
    }

    /// The same, with a reset that may have passed by the client's clock.
    pub fn use_up_until(&self, reset: SystemTime) {
        self.change(|account| account.used_up_until = Some(clock::to_unix(reset)));
    }

    /// Holds the answer to each renewal of the login until `gate` opens.
    pub fn hold_renewals(&self, gate: &Gate) {
        self.change(|account| account.renewal_gate = Some(gate.clone()));
    }

    /// How often the login has been renewed. Each refresh token works once.
    pub fn renewals(&self) -> usize {
        self.change(|account| account.renewals)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Subscription) -> T) -> T {
        change(self.shared.lock().subscription.get_or_insert_default())
    }
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscriber").field("home", &self.home).finish_non_exhaustive()
    }
}

async fn proxy(listener: TcpListener, tls: TlsAcceptor, upstream: SocketAddr) {
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(tunnel(client, tls.clone(), upstream));
    }
}

/// Answers a `CONNECT` to any host, and joins the decrypted stream to the stand-in's own port.
async fn tunnel(mut client: TcpStream, tls: TlsAcceptor, upstream: SocketAddr) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut head = BufReader::new((&mut client).take(MAX_HEAD_BYTES)).lines();
    while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let (mut client, mut upstream) =
        (tls.accept(client).await?, TcpStream::connect(upstream).await?);
    upstream.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut upstream).await.map(drop)
}
