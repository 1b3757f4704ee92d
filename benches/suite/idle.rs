//! The memory of connections that have had one request each and stay open.

use std::thread::sleep;
use std::time::Duration;

use crate::meter::memory_mib;
use crate::stage::{Setup, Stage};
use crate::table::Table;

const CONNECTIONS: usize = 10_000;
const QUIET: Duration = Duration::from_secs(3);

pub fn run(stage: &Stage) -> Table {
    let needed = CONNECTIONS as u64 + 100;
    assert!(
        rlimit::increase_nofile_limit(needed).unwrap() >= needed,
        "too few descriptors: ulimit -Hn {needed}"
    );
    let title = format!("Memory of the whole process with {CONNECTIONS} idle connections, in MiB");
    let mut table = Table::new(&title, &["Scheme", "Without them", "With them", "Target"]);
    for (scheme, target) in [("http", 80.0), ("https", 150.0)] {
        let tidegate = stage.tidegate(Setup {
            workers: 2,
            ..Setup::default()
        });
        let (request, before) = (tidegate.request(scheme), memory_mib(&tidegate.process));
        let open = |_| {
            let mut wire = request.connect().unwrap();
            assert_eq!(request.send_on(&mut wire).unwrap().status(), 200);
            wire.socket
        };
        let sockets: Vec<_> = (0..CONNECTIONS).map(open).collect();
        sleep(QUIET);
        let after = memory_mib(&tidegate.process);
        assert!(
            tidegate.process.open_files().len() > sockets.len(),
            "the oldest connections have timed out"
        );
        let target = table.at_most(target, after);
        table.row([scheme.into(), format!("{before:.0}"), format!("{after:.0}"), target]);
    }
    table
}
