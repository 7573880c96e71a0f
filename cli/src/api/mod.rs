//! The commands that are calls of the API.

pub mod approvals;
pub mod audit;
pub mod doubts;
pub mod run;
pub mod subagents;
pub mod tasks;

use crate::{
    exit::Failure,
    show::{Line, dim},
};

const USUAL_LIMIT: u32 = 50;

#[derive(clap::Args)]
pub struct Paging {
    /// The most to list
    #[arg(long, default_value_t = USUAL_LIMIT, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Go on from where an earlier list ended
    #[arg(long)]
    cursor: Option<String>,
}

impl Default for Paging {
    fn default() -> Self {
        Self { limit: USUAL_LIMIT, cursor: None }
    }
}

type Page<T> = (Vec<T>, Option<String>);

impl Paging {
    /// `fetch` takes a limit and a cursor. Its page may be short and yet not the last.
    async fn gather<T>(
        self,
        mut fetch: impl AsyncFnMut(u32, String) -> Result<Page<T>, Failure>,
    ) -> Result<Page<T>, Failure> {
        let (mut items, mut next) = (Vec::new(), Some(self.cursor.unwrap_or_default()));
        while let Some(cursor) = next.take_if(|_| items.len() < self.limit as usize) {
            let page;
            (page, next) = fetch(self.limit - items.len() as u32, cursor).await?;
            items.extend(page);
        }
        Ok((items, next))
    }
}

fn with_more(mut lines: Vec<Line>, next: Option<&str>) -> Vec<Line> {
    lines.extend(next.map(|cursor| dim(format!("for more, add --cursor '{cursor}'"))));
    lines
}
