//! The proxy on the way to the API server, chosen by `kubectl`'s rules.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;
use hyper_util::{
    client::legacy::{
        self,
        connect::{HttpConnector, proxy::SocksV5},
    },
    rt::TokioExecutor,
};
use ipnet::IpNet;
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use percent_encoding::percent_decode_str;
use tower::{BoxError, ServiceBuilder};
use url::Url;

const SOCKS_PORT: u16 = 1080;

/// The kubeconfig's `proxy-url` holds whatever the environment says.
pub fn choose(
    server: &Uri,
    configured: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    if let Some(url) = configured.filter(|url| !url.is_empty()) {
        return parse(url, "proxy-url").map(Some);
    }
    let setting =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|value| !value.is_empty());
    let (variable, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let exceptions = setting("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_direct = host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || exceptions.split(',').any(|exception| covers(exception.trim(), &host, port));
    setting(variable).filter(|_| !is_direct).map(|url| parse(&url, variable)).transpose()
}

fn covers(exception: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = exception.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = exception.strip_suffix(&format!(":{port}")).unwrap_or(exception).trim_matches(['[', ']']);
    match address {
        _ if exception == "*" => true,
        Some(address) => name.parse() == Ok(address),
        None => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => host == name || host.ends_with(&format!(".{name}")),
        },
    }
}

/// The error does not repeat `text`, which may hold a login.
fn parse(text: &str, source: &str) -> anyhow::Result<Uri> {
    let parse = || {
        let mut url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") }).ok()?;
        match url.scheme() {
            "http" | "https" => {}
            "socks5" | "socks5h" => url.set_port(url.port().or(Some(SOCKS_PORT))).ok()?,
            _ => return None,
        }
        url.as_str().parse().ok()
    };
    parse().with_context(|| format!("{source} is not an http://, https:// or socks5:// URL; correct it"))
}

/// kube gives a login to an HTTP proxy, but not to a SOCKS one.
pub fn client(config: Config) -> kube::Result<Client> {
    let url = config.proxy_url.as_ref().and_then(|proxy| Url::parse(&proxy.to_string()).ok());
    let url = url.filter(|url| url.scheme().starts_with("socks") && !url.username().is_empty());
    let Some((proxy, url)) = config.proxy_url.clone().zip(url) else { return Client::try_from(config) };
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let socks =
        SocksV5::new(proxy, tcp).with_auth(decoded(url.username()), decoded(url.password().unwrap_or_default()));
    let connector = config.rustls_https_connector_with_connector(socks)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build::<_, Body>(connector));
    Ok(Client::new(service, config.default_namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, configured: Option<&str>, variables: &[(&str, &str)]) -> anyhow::Result<Option<String>> {
        let environment = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, it)| it.to_string());
        Ok(choose(&server.parse()?, configured, environment)?.map(|proxy| proxy.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, exceptions, is_direct) in [
            ("https://api.corp.test", "", false),
            ("https://api.corp.test", "other.test, CORP.test,", true),
            ("https://api.corp.test", "orp.test", false),
            ("https://api.corp.test", "*.corp.test:443", true),
            ("https://corp.test", ".corp.test", false),
            ("https://api.corp.test:6443", "corp.test:443", false),
            ("https://api.corp.test", "a,*", true),
            ("https://10.1.2.3", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://[fd00::1]:6443", "fd00::1", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost", "", true),
            ("http://api.corp.test", "", true),
        ] {
            let proxy = chosen(server, None, &[("https_proxy", "proxy.test:3128"), ("NO_PROXY", exceptions)]).unwrap();
            assert_eq!(proxy.as_deref(), (!is_direct).then_some("http://proxy.test:3128/"), "{server} {exceptions}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_always_holds_and_a_bad_one_is_not_repeated() {
        let proxy = chosen("https://localhost", Some("socks5://proxy.test"), &[("NO_PROXY", "*")]);
        assert_eq!(proxy.unwrap().unwrap(), "socks5://proxy.test:1080/");
        let refusal = chosen("https://api.test", None, &[("HTTPS_PROXY", "ftp://me:hunter2@proxy.test")]).unwrap_err();
        assert_eq!(format!("{refusal:#}"), "HTTPS_PROXY is not an http://, https:// or socks5:// URL; correct it");
    }
}
