//! Where the operator may send requests. A tenant's Secret names the store, and the operator is the one that calls it.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// Those of Alibaba, Azure, AWS and Google that are not link-local.
const METADATA_SERVICES: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Clone, Debug, Default)]
pub enum AddressPolicy {
    /// For a process that serves only the owner of the keys.
    #[default]
    Any,
    /// The chart's `allowedEndpoints`. If there are none, any address that is not the operator's own or its node's.
    Allowed(Arc<[Url]>),
}

#[derive(Debug, thiserror::Error)]
pub enum Forbidden {
    #[error("{0} is not in the chart's allowedEndpoints")]
    NotListed(String),
    #[error("{0} is a loopback, link-local or metadata address; if a store is there, list it in allowedEndpoints")]
    Local(IpAddr),
}

impl AddressPolicy {
    /// Returns whether the addresses that the endpoint's name resolves to must be checked too.
    pub fn check(&self, endpoint: &Url) -> Result<bool, Forbidden> {
        let Self::Allowed(allowed) = self else { return Ok(false) };
        match endpoint.host() {
            _ if allowed.iter().any(|listed| listed.origin() == endpoint.origin()) => Ok(false),
            _ if !allowed.is_empty() => Err(Forbidden::NotListed(endpoint.origin().ascii_serialization())),
            Some(Host::Ipv4(address)) => check_address(address.into()).map(|()| true),
            Some(Host::Ipv6(address)) => check_address(address.into()).map(|()| true),
            _ => Ok(true),
        }
    }
}

fn check_address(address: IpAddr) -> Result<(), Forbidden> {
    let address = address.to_canonical();
    let is_local = match address {
        // Linux takes 0.0.0.0 for this machine.
        IpAddr::V4(address) => address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_unspecified(),
    };
    let is_forbidden = is_local || address.is_loopback() || METADATA_SERVICES.contains(&address);
    if is_forbidden { Err(Forbidden::Local(address)) } else { Ok(()) }
}

/// Checks the very addresses that a connection will use, so a name cannot change its answer after the check.
pub struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            found.iter().try_for_each(|address| check_address(address.ip()))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(allowed: &[&str], endpoint: &str) -> Result<bool, Forbidden> {
        AddressPolicy::Allowed(allowed.iter().map(|url| url.parse().unwrap()).collect())
            .check(&endpoint.parse().unwrap())
    }

    #[test]
    fn local_addresses_are_refused_in_any_spelling_unless_they_are_listed() {
        let loopback = ["127.0.0.1", "2130706433", "0x7f.1", "0.0.0.0", "[::1]", "[::]", "[::ffff:127.0.0.1]"];
        for host in loopback.into_iter().chain(["169.254.1.1", "[fe80::1]", "[::ffff:169.254.1.1]", "[fd00:ec2::254]"])
        {
            let endpoint = format!("http://{host}:9000");
            assert!(matches!(check(&[], &endpoint), Err(Forbidden::Local(_))), "{host}");
            assert!(check(&[&endpoint], &endpoint).is_ok(), "{host}");
        }
    }

    #[test]
    fn other_addresses_pass_only_if_there_is_no_list() {
        for endpoint in ["http://10.0.0.7:9000", "https://minio.storage"] {
            assert!(check(&[], endpoint).unwrap(), "its addresses are still to be checked");
            assert!(matches!(check(&["https://other"], endpoint), Err(Forbidden::NotListed(_))));
        }
    }
}
