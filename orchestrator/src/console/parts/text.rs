//! Text from users, models and tools, and times and numbers, as a page shows them.

use interlock_common::{
    text::{is_hidden, visible},
    wording,
};
use interlock_proto::json::time;
use maud::{Markup, html};

/// All of it, with hidden characters spelled out and marked. Its direction does not affect what is around it.
pub fn shown(text: &str) -> Markup {
    let needs_marking = |c: char| is_hidden(c) && c != '\n' && c != '\t';
    let mut rest = text;
    let runs = std::iter::from_fn(|| {
        let marked = needs_marking(rest.chars().next()?);
        let run;
        (run, rest) = rest.split_at(rest.find(|c| needs_marking(c) != marked).unwrap_or(rest.len()));
        Some((marked, run))
    });
    html! { bdi { @for (marked, run) in runs { @if marked { mark { (visible(run)) } } @else { (run) } } } }
}

/// Its beginning, and a sign that there is more.
pub fn clipped(text: &str, bytes: usize) -> Markup {
    html! { (shown(interlock_common::text::clip(text, bytes))) @if text.len() > bytes { span.quiet { "…" } } }
}

/// One of Interlock's own messages, which begin in lower case and may quote anything.
pub fn sentence(message: &str) -> Markup {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    // It may begin with a name, such as `send_payment` or `tokens.finance`.
    let is_word = message.split([' ', ':']).next().is_some_and(|word| word.chars().all(|c| c.is_ascii_alphabetic()));
    let message = if is_word { first.to_uppercase() + rest } else { message.into() };
    clipped(&message, 4096)
}

/// Like `5min ago`, with the exact time on hover.
pub fn when(at: u64) -> Markup {
    let exact = time::format(at).to_string();
    html! { time datetime=(exact) title=(exact) { (wording::relative(at)) } }
}

/// Like `2027-01-02 15:04:05`, in UTC.
pub fn stamp(at: u64) -> Markup {
    let exact = time::format(at).to_string();
    html! { time datetime=(exact) title=(exact) { (exact[..19].replace('T', " ")) } }
}

/// Like `12,345`.
pub fn number(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", self::number(number / 1000), number % 1000) }
}
