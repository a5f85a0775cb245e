//! A running program and its three pipes. Each pipe has a thread, so that none can block the others.
//!
//! The threads are not joined: a process that the program left behind could keep their pipes open.

use std::io::{self, BufWriter, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::timer::Timer;
use crate::Position;
use crate::engine::terms::{Block, Blocks};

/// How much of the end of stderr is kept, in bytes and in lines.
const TAIL: (usize, usize) = (4096, 20);
const QUEUED_BLOCKS: usize = 16;
/// After less output than this, the reader sleeps briefly. A program that flushes each answer would
/// otherwise wake two threads for each.
const TRICKLE: (usize, Duration) = (8 << 10, Duration::from_micros(100));
const POLL: Duration = Duration::from_micros(500);

/// Dropping it ends the program, and all that is left in its process group.
pub struct Process {
    child: Child,
    /// Once it is reaped, its process id may be reused.
    is_reaped: bool,
    output: Receiver<io::Result<Block>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    /// Disconnects at the end of stderr.
    stderr_end: Receiver<()>,
}

impl Process {
    /// The program gets the positions' FENs, and then the end of its input.
    pub fn start(mut command: Command, positions: Vec<Position>) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        isolate(&mut command);
        let mut child = command.spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };
        let ((blocks, output), (ending, stderr_end)) =
            (mpsc::sync_channel(QUEUED_BLOCKS), mpsc::channel());
        let process = Self { child, is_reaped: false, output, stderr: Arc::default(), stderr_end };

        // Write errors are ignored: a program that stops reading is caught by its missing answers.
        thread::Builder::new().spawn(move || {
            let mut stdin = BufWriter::with_capacity(32 << 10, stdin);
            positions.iter().try_for_each(|position| writeln!(stdin, "{}", position.fen()))
        })?;
        thread::Builder::new().spawn(move || {
            let mut stdout = Blocks::new(stdout);
            loop {
                let block = stdout.lines();
                let len = if let Ok(Block::Text(text)) = &block { Some(text.len()) } else { None };
                match (blocks.send(block), len) {
                    (Ok(()), Some(len)) if len < TRICKLE.0 => thread::sleep(TRICKLE.1),
                    (Ok(()), Some(_)) => {}
                    _ => break,
                }
            }
        })?;
        let tail = process.stderr.clone();
        thread::Builder::new().spawn(move || {
            keep_tail(stderr, &tail);
            drop(ending);
        })?;
        Ok(process)
    }

    /// Whole lines, or `None` if none come in time.
    pub fn output(&self, timer: &mut Timer) -> Option<io::Result<Block>> {
        loop {
            match self.output.recv_timeout(timer.slice()?) {
                Ok(block) => return Some(block),
                Err(RecvTimeoutError::Disconnected) => return Some(Ok(Block::End)),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    /// `None` if it still runs when the time is up.
    pub fn exit(&mut self, timer: &mut Timer) -> io::Result<Option<ExitStatus>> {
        while !self.is_reaped && !has_exited(&mut self.child)? {
            if timer.slice().is_none() {
                return Ok(None);
            }
            thread::sleep(POLL);
        }
        self.end().map(Some)
    }

    /// Ends it, and returns the last lines of its stderr, safe to print.
    pub fn into_stderr(mut self) -> String {
        let _ = self.end();
        let _ = self.stderr_end.recv_timeout(Duration::from_millis(500));
        let bytes = self.stderr.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&bytes);
        let lines = Vec::from_iter(text.trim_end().lines());
        let tail = lines[lines.len().saturating_sub(TAIL.1)..].join("\n");
        tail.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        if !std::mem::replace(&mut self.is_reaped, true) {
            // This fails if the system has reaped it, as where SIGCHLD is ignored.
            has_exited(&mut self.child)?;
            #[cfg(unix)]
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
        }
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Leaves the child unreaped, so that its process id still names its group.
#[cfg(unix)]
fn has_exited(child: &mut Child) -> io::Result<bool> {
    let flags = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Ok(waitid(WaitId::Pid(Pid::from_child(child)), flags)?.is_some())
}

#[cfg(not(unix))]
fn has_exited(child: &mut Child) -> io::Result<bool> {
    Ok(child.try_wait()?.is_some())
}

/// Gives the program a process group, so that a script's children can be ended with it.
fn isolate(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    // Ctrl-C no longer reaches it there. Most programs then end on their pipes, but not one that hangs.
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            Ok(())
        });
    }
}

fn keep_tail(mut stream: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; TAIL.0];
    loop {
        let len = match stream.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(len) => len,
        };
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(&buffer[..len]);
        let excess = tail.len().saturating_sub(TAIL.0);
        tail.drain(..excess);
    }
}
