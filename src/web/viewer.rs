//! Who is asking. The API server alone decides which jobs they may see.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{
        StatusCode,
        header::{AUTHORIZATION, HOST},
        request::Parts,
        uri::Authority,
    },
};
use kube::{Client, Config, config::AuthInfo};

use super::{Refusal, Site};

#[derive(Clone)]
pub enum Door {
    /// On a loopback address. Whoever gets there sees what this process may.
    Private,
    /// Each request brings a token for the API server that this describes.
    Token(Arc<Config>),
}

pub struct Viewer(pub Client);

impl FromRequestParts<Site> for Viewer {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, site: &Site) -> Result<Self, Refusal> {
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let Door::Token(cluster) = &site.door else {
            // Any web site can point a name of its own at a loopback address.
            return match header(HOST).parse::<Authority>().as_ref().map(Authority::host) {
                Ok("localhost" | "127.0.0.1" | "[::1]") => Ok(Self(site.reader.client.clone())),
                _ => Err(Refusal(StatusCode::FORBIDDEN, "open this page as localhost".into())),
            };
        };
        let token = header(AUTHORIZATION).strip_prefix("Bearer ").map(str::trim).filter(|token| !token.is_empty());
        let token = token.ok_or(Refusal(StatusCode::UNAUTHORIZED, "a Kubernetes token is needed".into()))?;
        let mut config = Config::clone(cluster);
        config.auth_info = AuthInfo::default();
        config.auth_info.token = Some(token.into());
        Ok(Self(Client::try_from(config)?))
    }
}
