//! The way from the relay to the service.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{HOST, TRANSFER_ENCODING};
use hyper::{Request, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{self, Client};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tether_core::{Error, ErrorKind, Result};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;
use tower_http::decompression::Decompression;

use crate::endpoint::Response;

/// Shorter than servers keep a connection, so that no request is sent into one that is closing.
const KEEP_CONNECTION: Duration = Duration::from_secs(30);

type Transport =
    BoxCloneSyncService<Request<Full<Bytes>>, hyper::Response<Incoming>, legacy::Error>;

/// It follows no redirect, repeats no request and logs nothing of either.
#[derive(Clone)]
pub(crate) struct Upstream {
    base: Uri,
    transport: Transport,
}

impl Upstream {
    /// Takes proxies and certificates from the CLI's own variables. This blocks.
    pub(crate) fn new(base: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        // No error repeats a URL, which may hold a password.
        let base = base.trim().parse().ok().filter(is_web).ok_or_else(|| {
            Error::new(ErrorKind::Config, "ANTHROPIC_BASE_URL must be an http or https URL")
        })?;
        let proxy = proxy(&base, &variable)?;
        let is_secure = |uri: &Uri| uri.scheme_str() == Some("https");
        let roots = if is_secure(&base) || proxy.as_ref().is_some_and(|to| is_secure(to.uri())) {
            roots(variable("NODE_EXTRA_CA_CERTS"))?
        } else {
            RootCertStore::empty()
        };
        // The other provider has post-quantum key exchange, but takes far longer to build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::new(ErrorKind::Config, format!("cannot use TLS: {error}")))?
            .with_root_certificates(roots)
            .with_no_client_auth();

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let direct = secured(tcp, &tls);
        let transport = match proxy {
            None => transport(direct),
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                transport(secured(tunnel, &tls))
            }
        };
        Ok(Self { base, transport })
    }

    /// Sends the CLI's request with nothing changed but its address, and decodes the response.
    pub(crate) async fn send(&self, mut request: Request<Bytes>) -> Result<Response> {
        let url = format!("{}{}", self.base.to_string().trim_end_matches('/'), request.uri());
        *request.uri_mut() = url.parse().map_err(|error| self.failure(&error))?;
        for of_the_last_hop in [HOST, TRANSFER_ENCODING] {
            request.headers_mut().remove(of_the_last_hop);
        }
        let response = Decompression::new(self.transport.clone()).oneshot(request.map(Full::new));
        let mut response = response.await.map_err(|error| self.failure(&error))?;
        response.headers_mut().remove(TRANSFER_ENCODING);
        Ok(response.map(BodyExt::boxed_unsync))
    }

    pub(crate) fn failure(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let cause = std::iter::successors(Some(error), |error| error.source()).last();
        let (host, cause) = (self.base.host().unwrap_or_default(), cause.unwrap_or(error));
        let message =
            format!("the connection to {host} failed ({cause}); check the network and try again");
        Error::new(ErrorKind::Upstream, message)
    }
}

fn is_web(uri: &Uri) -> bool {
    matches!(uri.scheme_str(), Some("http" | "https"))
}

/// Claude Code takes the first of these variables for either scheme.
fn proxy(base: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Intercept>> {
    let names = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"];
    let Some((name, url)) = names.iter().find_map(|name| Some((name, variable(name)?))) else {
        return Ok(None);
    };
    let through = || Matcher::builder().all(url.trim());
    // Going direct instead would be a silent way around the user's proxy.
    if !through().build_lossy().intercept(base).is_some_and(|proxy| is_web(proxy.uri())) {
        return Err(Error::new(ErrorKind::Config, format!("{name} must be an http or https URL")));
    }
    let exempt = variable("no_proxy").or_else(|| variable("NO_PROXY")).unwrap_or_default();
    Ok(through().no(exempt.replace(' ', ",")).build_lossy().intercept(base))
}

fn roots(extra: Option<String>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if let Some(path) = extra {
        let certificates = CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| {
                let message = format!("cannot read {path} ({error}); check NODE_EXTRA_CA_CERTS");
                Error::new(ErrorKind::Config, message)
            })?;
        roots.add_parsable_certificates(certificates);
    }
    Ok(roots)
}

fn secured<C>(connector: C, tls: &ClientConfig) -> HttpsConnector<C> {
    let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
    builder.https_or_http().enable_http1().wrap_connector(connector)
}

fn transport(connector: impl Connect + Clone + Send + Sync + 'static) -> Transport {
    let mut client = Client::builder(TokioExecutor::new());
    client.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_CONNECTION);
    Transport::new(client.http1_preserve_header_case(true).build(connector))
}
