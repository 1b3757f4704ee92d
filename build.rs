//! With the feature `waf`, compiles the one function that libmodsecurity's C interface lacks.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const SOURCE: &str = "src/waf/engine/collections.cc";
    println!("cargo::rerun-if-changed={SOURCE}");
    #[cfg(feature = "waf")]
    {
        let library = pkg_config::Config::new().cargo_metadata(false).probe("modsecurity")?;
        cc::Build::new()
            .cpp(true)
            .std("c++17")
            .includes(library.include_paths)
            .file(SOURCE)
            .try_compile("collections")?;
    }
    Ok(())
}
