//! What this process was asked to do, in a form that ranks can compare.

use std::ffi::OsString;
use std::sync::OnceLock;

use clap::{ArgMatches, Command};

/// These describe a rank's machine, and not the job.
const LOCAL_FLAGS: [&str; 3] = ["device", "threads", "device_memory"];

static PARSED: OnceLock<Arguments> = OnceLock::new();

#[cfg_attr(not(feature = "mpi"), allow(dead_code, reason = "there is no rank to compare with"))]
pub struct Arguments {
    /// The words that name the command, such as `tune fit`.
    pub command: Vec<String>,
    /// All that the command has, given or not, each with its name in the help.
    pub options: Vec<(String, Vec<OsString>)>,
    pub is_independent: bool,
}

impl Arguments {
    pub fn remember(mut command: &Command, mut matches: &ArgMatches) {
        let mut words = Vec::new();
        while let Some((word, inner)) = matches.subcommand() {
            words.push(word.to_owned());
            (command, matches) = (command.find_subcommand(word).unwrap_or(command), inner);
        }
        let of_the_job =
            command.get_arguments().filter(|arg| !LOCAL_FLAGS.contains(&arg.get_id().as_str()));
        let options = of_the_job.map(|arg| {
            let id = arg.get_id().as_str();
            let values = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
            let name = arg.get_long().map_or(id.to_uppercase(), |long| format!("--{long}"));
            (name, values.map(OsString::from).collect())
        });
        let is_independent = matches!(matches.try_get_one("independent"), Ok(Some(&true)));
        PARSED.get_or_init(|| Self { command: words, options: options.collect(), is_independent });
    }

    /// `None` until they have been parsed.
    pub fn get() -> Option<&'static Self> {
        PARSED.get()
    }
}
