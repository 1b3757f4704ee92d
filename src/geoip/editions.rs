//! The variables that ingress-nginx defines for each edition of the databases.

/// A variable, and where its value is in a database's record.
pub struct Variable {
    pub name: &'static str,
    /// The way to the value: keys and indexes, with spaces between.
    pub path: &'static str,
    /// The value when the record has none.
    pub default: &'static str,
}

const fn variable(name: &'static str, path: &'static str) -> Variable {
    Variable {
        name,
        path,
        default: "",
    }
}

const fn or_zero(name: &'static str, path: &'static str) -> Variable {
    Variable {
        name,
        path,
        default: "0",
    }
}

const COUNTRY: &[Variable] = &[
    variable("geoip2_country_code", "country iso_code"),
    variable("geoip2_country_name", "country names en"),
    variable("geoip2_country_geoname_id", "country geoname_id"),
    variable("geoip2_continent_code", "continent code"),
    variable("geoip2_continent_name", "continent names en"),
    variable("geoip2_continent_geoname_id", "continent geoname_id"),
];
const CITY: &[Variable] = &[
    variable("geoip2_city_country_code", "country iso_code"),
    variable("geoip2_city_country_name", "country names en"),
    variable("geoip2_city_country_geoname_id", "country geoname_id"),
    variable("geoip2_city_continent_code", "continent code"),
    variable("geoip2_city_continent_name", "continent names en"),
    variable("geoip2_city", "city names en"),
    variable("geoip2_city_geoname_id", "city geoname_id"),
    variable("geoip2_postal_code", "postal code"),
    variable("geoip2_dma_code", "location metro_code"),
    variable("geoip2_latitude", "location latitude"),
    variable("geoip2_longitude", "location longitude"),
    variable("geoip2_time_zone", "location time_zone"),
    variable("geoip2_region_code", "subdivisions 0 iso_code"),
    variable("geoip2_region_name", "subdivisions 0 names en"),
    variable("geoip2_region_geoname_id", "subdivisions 0 geoname_id"),
    variable("geoip2_subregion_code", "subdivisions 1 iso_code"),
    variable("geoip2_subregion_name", "subdivisions 1 names en"),
    variable("geoip2_subregion_geoname_id", "subdivisions 1 geoname_id"),
];
const ASN: &[Variable] = &[
    variable("geoip2_asn", "autonomous_system_number"),
    variable("geoip2_org", "autonomous_system_organization"),
];
const ISP: &[Variable] = &[
    variable("geoip2_isp", "isp"),
    variable("geoip2_isp_org", "organization"),
    or_zero("geoip2_asn", "autonomous_system_number"),
];
const CONNECTION_TYPE: &[Variable] = &[variable("geoip2_connection_type", "connection_type")];
const ANONYMOUS_IP: &[Variable] = &[
    variable("geoip2_is_anon", "is_anonymous"),
    or_zero("geoip2_is_anonymous", "is_anonymous"),
    or_zero("geoip2_is_anonymous_vpn", "is_anonymous_vpn"),
    or_zero("geoip2_is_hosting_provider", "is_hosting_provider"),
    or_zero("geoip2_is_public_proxy", "is_public_proxy"),
    or_zero("geoip2_is_tor_exit_node", "is_tor_exit_node"),
];

/// The variables of an edition, such as `GeoLite2-Country`.
pub fn variables(edition: &str) -> Result<&'static [Variable], String> {
    Ok(match edition {
        "GeoLite2-Country" | "GeoIP2-Country" => COUNTRY,
        "GeoLite2-City" | "GeoIP2-City" => CITY,
        "GeoLite2-ASN" | "GeoIP2-ASN" => ASN,
        "GeoIP2-ISP" => ISP,
        "GeoIP2-Connection-Type" => CONNECTION_TYPE,
        "GeoIP2-Anonymous-IP" => ANONYMOUS_IP,
        // ingress-nginx downloads it, and has no variable for it.
        "GeoIP2-Domain" => &[],
        _ => {
            return Err(format!(
                "{edition:?} is not an edition that has variables, such as GeoLite2-Country"
            ));
        }
    })
}
