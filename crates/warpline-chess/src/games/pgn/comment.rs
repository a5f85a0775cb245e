//! What comments say of a move or a game, apart from [scores](super::score).

use memchr::memmem;

/// Whether it marks the move before it as one from an opening book.
pub fn is_book(comment: &[u8]) -> bool {
    words(comment).next().is_some_and(|word| word.eq_ignore_ascii_case(b"book"))
}

/// Whether a game's last comment, or its `Termination` tag, says that a player lost by a fault of
/// its own and not on the board.
pub fn mentions_forfeit(text: &[u8]) -> bool {
    const PHRASES: [&str; 15] = [
        "forfeit",
        "loses on time",
        "lost on time",
        "wins on time",
        "won on time",
        "out of time",
        "time limit",
        "timeout",
        "illegal move",
        "rules infraction",
        "disconnect",
        "connection stalls",
        "stalled connection",
        "abandoned",
        "result claim",
    ];
    /// Prose has these too, so they count only if they are all that is said.
    const ALONE: [&str; 8] =
        ["time", "on time", "time loss", "flag", "illegal", "stall", "crash", "engine crash"];
    let text = words(text).collect::<Vec<_>>().join(&b' ').to_ascii_lowercase();
    ALONE.iter().any(|phrase| text == phrase.as_bytes())
        || PHRASES.iter().any(|phrase| memmem::find(&text, phrase.as_bytes()).is_some())
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte <= b' ' || byte == b',').filter(|word| !word.is_empty())
}
