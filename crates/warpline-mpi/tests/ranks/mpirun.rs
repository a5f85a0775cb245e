//! Starting ranks on this machine.

use std::ffi::OsStr;
use std::process::Command;

/// Open MPI's `mpirun`, with shared memory and loopback only. It ends ranks that hang.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("mpirun");
    command.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--timeout",
        "150",
    ]);
    let settings = [
        ("pml", "ob1"),
        ("btl", "self,vader"),
        ("oob_tcp_if_include", "lo"),
        ("btl_tcp_if_include", "lo"),
        ("odls_base_sigkill_timeout", "0"),
    ];
    for (name, value) in settings {
        command.env(format!("OMPI_MCA_{name}"), value);
    }
    command.args(["-np", &ranks.to_string()]).arg(program);
    command
}
