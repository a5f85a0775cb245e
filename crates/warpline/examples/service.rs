//! A service with bounded memory, and an outcome for each request.
//!
//! Requests arrive faster than they are answered, and each brings 4 MiB. Nothing here limits how many
//! are in flight: `submit` waits once the tasks keep too much dropped data alive.
//!
//! ```sh
//! cargo run --release -p warpline --example service
//! ```

use std::collections::BTreeMap;
use std::io;

use warpline::{Runtime, Value};

const REQUESTS: usize = 300;
const UPLOAD_BYTES: usize = 4 << 20;

/// How many of the uploads had each size of alphabet.
type Statistics = BTreeMap<usize, usize>;

/// Answers with the number of different bytes in an upload.
fn serve(
    rt: &Runtime,
    upload: Vec<u8>,
    statistics: &Value<Statistics>,
) -> warpline::Result<Value<usize>> {
    let upload = rt.data(upload);
    let count =
        rt.task(upload.read()).name("count").returning(|upload| Ok(alphabet(upload))).submit()?;

    // Requests may be noted in any order, so a slow one holds up no other.
    let note = rt.task((count.read(), statistics.commute())).name("note");
    note.cpu(|(&count, statistics)| *statistics.entry(count).or_default() += 1).submit()?;

    // A task that fails poisons all that it writes, so this one leaves the statistics alone.
    let answer = rt.task(count.read()).name("answer");
    answer
        .returning(
            |&count| if count > 1 { Ok(count) } else { Err(io::Error::other("it is blank")) },
        )
        .submit()
}

fn alphabet(bytes: &[u8]) -> usize {
    let mut is_seen = [false; 256];
    bytes.iter().for_each(|&byte| is_seen[usize::from(byte)] = true);
    is_seen.iter().filter(|&&is_seen| is_seen).count()
}

fn main() -> warpline::Result<()> {
    let rt = Runtime::new()?;
    let (statistics, mut answers) = (rt.value(Statistics::new()), Vec::new());
    for request in 0..REQUESTS {
        let mut upload = vec![b' '; UPLOAD_BYTES];
        upload[..request % 4].copy_from_slice(&b"abc"[..request % 4]);
        answers.push(serve(&rt, upload, &statistics)?);
    }

    // An async server would write `answer.await`.
    let outcomes: Vec<_> = answers.into_iter().map(Value::take).collect();
    for (request, outcome) in outcomes.iter().enumerate().take(3) {
        match outcome {
            Ok(count) => println!("request {request}: {count} different bytes"),
            Err(error) => println!("request {request}: {error}"),
        }
    }
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), REQUESTS / 4);
    let statistics = statistics.take()?;
    assert_eq!(statistics, (1..=4).map(|count| (count, REQUESTS / 4)).collect());
    println!("uploads by their number of different bytes: {statistics:?}");
    Ok(())
}
