//! Serves probes, metrics and the web page, in the leader and in standby replicas.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use anyhow::Context;
use async_trait::async_trait;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use kube::{Config, api::DynamicObject};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

use super::{Operator, lock, observe::Observed};
use crate::{
    model::Failure,
    report::reader::{Reader, Stores},
    store::staging::Staging,
    web::{self, Authenticator},
};

pub async fn start(operator: &Arc<Operator>, cluster: Config) -> anyhow::Result<()> {
    let reader = Arc::new(Reader::new(operator.client.clone(), operator.args.job_namespaces.clone(), operator.clone()));
    serve(operator.args.listen, router(operator.clone()))?;
    serve((Ipv4Addr::LOCALHOST, web::PRIVATE_PORT).into(), web::router(reader.clone(), Authenticator::Uid))?;
    if let Some(address) = operator.args.ui_listen {
        serve(address, web::router(reader, Authenticator::Token(cluster.into())))?;
    }
    Ok(())
}

fn serve(address: SocketAddr, router: Router) -> anyhow::Result<()> {
    let listener = listen(address, bind).with_context(|| format!("cannot listen on {address}"))?;
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

/// `0.0.0.0` and `[::]` both mean every address, of whichever families the host has.
fn listen<T>(address: SocketAddr, bind: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
    if !address.ip().is_unspecified() {
        return bind(address);
    }
    match bind((Ipv6Addr::UNSPECIFIED, address.port()).into()) {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => bind((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        bound => bound,
    }
}

/// An IPv6 socket takes IPv4 too, whatever the host's default is.
fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    const BACKLOG: i32 = 1024;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

#[async_trait]
impl Stores for Operator {
    async fn open(&self, job: &DynamicObject) -> Result<Staging, Failure> {
        self.staging(&Observed::of(job, jiff::Timestamp::now()).map_err(kube::Error::SerdeError)?).await
    }
}

fn router(operator: Arc<Operator>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(operator)
}

/// A standby is ready too, or a rolling update could never finish.
async fn readiness(State(operator): State<Arc<Operator>>) -> impl IntoResponse {
    match operator.is_ready.load(Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the resource definitions\n"),
    }
}

async fn metrics(State(operator): State<Arc<Operator>>) -> impl IntoResponse {
    let text = operator.metrics.render(&lock(&operator.roster), |namespace| operator.is_enabled(namespace));
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, TcpStream};

    use super::*;

    #[tokio::test]
    async fn an_unspecified_address_serves_each_family_that_the_host_has() {
        let loopbacks: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let on_this_host = loopbacks.map(|loopback| std::net::TcpListener::bind((loopback, 0)).is_ok());
        for address in ["0.0.0.0:0", "[::]:0"] {
            let listener = listen(address.parse().unwrap(), bind).unwrap();
            let port = listener.local_addr().unwrap().port();
            assert_eq!(loopbacks.map(|loopback| TcpStream::connect((loopback, port)).is_ok()), on_this_host);
        }
    }

    #[test]
    fn ipv6_is_tried_first_and_a_host_without_it_gets_ipv4() {
        let bound = |address: &str, has_ipv6: bool| {
            let bind =
                |at: SocketAddr| (has_ipv6 || at.is_ipv4()).then_some(at).ok_or(io::ErrorKind::Unsupported.into());
            listen(address.parse().unwrap(), bind).unwrap().to_string()
        };
        assert_eq!(bound("0.0.0.0:8080", true), "[::]:8080");
        assert_eq!(bound("[::]:8080", false), "0.0.0.0:8080");
        assert_eq!(bound("127.0.0.1:8081", true), "127.0.0.1:8081");
    }
}
