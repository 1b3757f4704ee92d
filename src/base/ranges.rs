//! Sets of IP addresses.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

/// Merged and sorted, so that a long list costs a binary search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges(Arc<[IpNet]>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let after = self.0.partition_point(|range| range.network() <= address);
        self.0[..after].last().is_some_and(|range| range.contains(&address))
    }
}

impl From<Vec<IpNet>> for Ranges {
    fn from(ranges: Vec<IpNet>) -> Self {
        let mut merged = IpNet::aggregate(&ranges);
        merged.sort_by_key(IpNet::network);
        Self(merged.into())
    }
}

/// An address or a CIDR, whose host bits are ignored.
pub fn parse_range(text: &str) -> Result<IpNet, String> {
    let range = text
        .parse::<IpNet>()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let range = range.map_err(|_| format!("{text:?} is not an IP address or CIDR"))?;
    // Addresses are compared in their IPv4 form, so a mapped range has to be in it too.
    let canonical = range.addr().to_canonical();
    let is_mapped = range.addr().is_ipv6() && canonical.is_ipv4() && range.prefix_len() >= 96;
    if is_mapped && let Ok(unmapped) = IpNet::new(canonical, range.prefix_len() - 96) {
        return Ok(unmapped.trunc());
    }
    Ok(range.trunc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_addresses_of_both_families_in_overlapping_ranges() {
        let list = [
            "10.0.0.9/8",
            "10.1.0.0/16",
            "2001:db8::/32",
            "192.0.2.7",
            "::ffff:198.51.100.0/120",
        ];
        let ranges = Ranges::from(list.map(|text| parse_range(text).unwrap()).to_vec());
        for inside in [
            "10.200.0.1",
            "192.0.2.7",
            "2001:db8:1::1",
            "::ffff:10.0.0.1",
            "198.51.100.9",
        ] {
            assert!(ranges.contains(inside.parse().unwrap()), "{inside}");
        }
        for outside in ["9.255.255.255", "11.0.0.0", "192.0.2.8", "2001:db9::", "::1"] {
            assert!(!ranges.contains(outside.parse().unwrap()), "{outside}");
        }
    }
}
