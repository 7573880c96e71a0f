use super::{Outside, has_length, require};
use interlock_tests::*;

pub const ROUTING_KEY: &str = "routing0key0of0thirty0two0chars0";

/// An alert. A trigger after its resolve opens another.
#[derive(Clone, Debug)]
pub struct Page {
    pub trigger: Value,
    pub is_open: bool,
}

impl Page {
    pub fn summary(&self) -> &str {
        self.trigger["payload"]["summary"].as_str().unwrap()
    }

    pub fn link(&self) -> &str {
        self.trigger["links"][0]["href"].as_str().unwrap()
    }
}

pub fn take(pages: &mut Vec<Page>, event: Value) -> Result<(), String> {
    require(event["routing_key"] == ROUTING_KEY, "the routing key")?;
    require(has_length(&event["dedup_key"], 255), "a dedup key")?;
    require(event.to_string().len() <= 512_000, "at most 512 KB")?;
    let open = pages.iter_mut().find(|page| page.is_open && page.trigger["dedup_key"] == event["dedup_key"]);
    if event["event_action"] == "resolve" {
        open.into_iter().for_each(|page| page.is_open = false);
        return Ok(());
    }
    let payload = &event["payload"];
    require(event["event_action"] == "trigger", "a known action")?;
    require(has_length(&payload["summary"], 1024) && has_length(&payload["source"], 255), "a summary and a source")?;
    require(["critical", "error", "warning", "info"].iter().any(|it| payload["severity"] == *it), "a severity")?;
    if open.is_none() {
        pages.push(Page { trigger: event, is_open: true });
    }
    Ok(())
}

impl Outside {
    /// Waits until there are exactly these pages, each open or not.
    pub async fn pages(&self, open: &[bool]) -> Vec<Page> {
        let are_so = |pages: &Vec<Page>| pages.iter().map(|page| page.is_open).eq(open.iter().copied());
        until(&format!("pages that are open so: {open:?}"), async || self.seen().pages.clone(), are_so).await
    }
}
