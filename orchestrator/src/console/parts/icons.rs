//! Line icons on a 24-unit grid.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub struct Icon(&'static str);

pub const INBOX: Icon = Icon("M3 13l3-8h12l3 8v6H3zM3 13h5l2 3h4l2-3h5");
pub const TASKS: Icon = Icon("M4 6h9M8 12h12M6 18h9");
pub const TOOLS: Icon = Icon("M4 8h16v11H4zM9 8V5h6v3M4 13h16M12 12v3");
pub const SUBAGENTS: Icon = Icon("M4 4h16v7H4zM4 14h16v6H4zM8 7.5h.1M8 17h.1");
pub const AUDIT: Icon = Icon("M6 3h9l4 4v14H6zM10 12h5M10 16h5");
pub const CLEAR: Icon = Icon("M12 3a9 9 0 100 18 9 9 0 000-18zM8 12.5l3 3 5-6.5");
pub const PROBLEM: Icon = Icon("M12 4l9 16H3zM12 10v4M12 17v.1");

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(self.0) {} } }
    }
}
