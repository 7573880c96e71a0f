//! Lines in columns.

use super::{Line, dim};

/// A wider cell pushes its own row out, and not all the others.
const COLUMN_WIDTH_MAX: usize = 72;

pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [Line; N]>) -> Vec<Line> {
    let rows: Vec<_> = rows.into_iter().collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width().min(COLUMN_WIDTH_MAX)).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let join = |row: [Line; N]| {
        let (mut line, mut gap) = (Line::default(), 0);
        for (cell, width) in row.into_iter().zip(widths) {
            let padding = width.saturating_sub(cell.width()) + 2;
            if cell.width() > 0 {
                line = line + " ".repeat(std::mem::take(&mut gap)).as_str() + cell;
            }
            gap += padding;
        }
        line
    };
    rows.into_iter().map(join).collect()
}

/// With no rows it says `nothing` instead.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [Line; N]>, nothing: &str) -> Vec<Line> {
    let lines = columns([head.map(|title| dim(title.to_uppercase()))].into_iter().chain(rows));
    if lines.len() > 1 { lines } else { vec![dim(nothing)] }
}
