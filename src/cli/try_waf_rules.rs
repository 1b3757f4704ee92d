//! The other process of a trial of ModSecurity's rules, which it reads from stdin.

use std::io;
use std::process::ExitCode;

pub fn run() -> anyhow::Result<ExitCode> {
    crate::waf::trial::attempt(&io::read_to_string(io::stdin())?).map(|()| ExitCode::SUCCESS)
}
