//! What ranks tell each other.

use crate::cluster::directory::ProgramPoint;
use crate::error::Abort;

/// A transfer is identified by its number among the transfers between its two ranks.
#[derive(Debug, PartialEq)]
pub(super) enum Note {
    /// The sender's data is ready. If it is small, it is sent `inline`.
    Offer { number: u64, point: ProgramPoint, inline: Vec<u8> },
    /// The receiver has taken the inline data, or has begun to receive.
    Accept { number: u64 },
    /// The receiver has waited long, and asks whether the sender knows of the transfer.
    Probe { number: u64, point: ProgramPoint },
    /// The rank's program has ended, normally or with an abort. It tells nothing more.
    Last(Option<Abort>),
}

impl Note {
    /// Four words, the first of which is the kind, and then any bytes.
    pub fn encode(&self) -> Vec<u8> {
        let (words, rest): ([u64; 4], &[u8]) = match self {
            Self::Offer { number, point, inline } => ([0, *number, point.step, point.hash], inline),
            Self::Accept { number } => ([1, *number, 0, 0], &[]),
            Self::Probe { number, point } => ([2, *number, point.step, point.hash], &[]),
            Self::Last(None) => ([3, 0, 0, 0], &[]),
            Self::Last(Some(abort)) => ([4, abort.rank as u64, 0, 0], abort.cause.as_bytes()),
        };
        [words.map(u64::to_le_bytes).as_flattened(), rest].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (words, rest) = bytes.split_first_chunk::<32>()?;
        let words: [[u8; 8]; 4] = bytemuck::cast(*words);
        let [kind, number, step, hash] = words.map(u64::from_le_bytes);
        let point = ProgramPoint { step, hash };
        Some(match kind {
            0 => Self::Offer { number, point, inline: rest.to_vec() },
            1 => Self::Accept { number },
            2 => Self::Probe { number, point },
            3 => Self::Last(None),
            4 => {
                let cause = String::from_utf8_lossy(rest).into();
                Self::Last(Some(Abort { rank: number as usize, cause }))
            }
            _ => return None,
        })
    }
}
