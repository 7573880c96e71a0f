//! The configurations that schedules draw from, and the jobs that they submit.

use interlock_common::config::Config;
use std::sync::{Arc, LazyLock};

pub const LEASE_MS: u64 = 2000;
pub const TIMEOUT_MS: u64 = 800;
pub const AMOUNT_MAX: i64 = 500;
pub const TREE_BELOW: i64 = 100;
pub const ACCOUNT_DAY_MAX: i64 = 120;
pub const RULE_CALLS: usize = 2;
pub const DEPTH_MAX: usize = 2;
pub const TREE_TASKS_MAX: usize = 4;
pub const INVOICES: [&str; 3] = ["INV-1", "INV-2", "INV-3"];

pub struct Setup {
    pub config: Arc<Config>,
    /// If not, every mail needs a person, and its key is its arguments within its tree.
    pub mail_has_key: bool,
    pub description: String,
}

pub fn all() -> &'static [Setup] {
    static ALL: LazyLock<Vec<Setup>> = LazyLock::new(|| {
        let verify = |args| {
            format!("verify = {{ tool = 'find', args = {args}, happened = 'result.found', result = 'result.payment' }}")
        };
        let by_invoice = verify("{ account = 'args.account', invoice = 'args.invoice' }");
        let probes = [String::new(), by_invoice, verify("{ key = 'call.key' }")];
        probes.iter().flat_map(|verify| [true, false].map(|mail_has_key| setup(verify, mail_has_key))).collect()
    });
    &ALL
}

fn setup(verify: &str, mail_has_key: bool) -> Setup {
    let rule = |key| format!("key = ['{key}']\nauto_approve = {{ calls = {RULE_CALLS} }}");
    let tool = |name, required, more: &str| {
        // The command never runs: the simulation puts its own transport in its place.
        let transport = if name == "print" { "caller = true" } else { "command = ['false']" };
        format!(
            "[tools.{name}]
            {transport}
            schema = {{ type = 'object', required = [{required}], properties = {{ \
                invoice = {{ type = 'string' }}, amount = {{ type = 'number' }} }} }}
            timeout = '{TIMEOUT_MS}ms'
            approval_timeout = '5s'
            {more}\n"
        )
    };
    let agent =
        |name, tools, more| format!("[agents.{name}]\nmodel = 'm'\nmax_iterations = 5\ntools = {tools}\n{more}\n");
    let (all, writes) = ("['look', 'fetch', 'mark', 'pay', 'mail']", "['mark', 'pay', 'mail']");
    let pay = format!(
        "bind = {{ account = 'context.account' }}
        allow = 'args.amount <= {AMOUNT_MAX}'
        key = ['invoice']
        auto_approve = {{ amount = 'amount', below = {TREE_BELOW}, per_day = {ACCOUNT_DAY_MAX}, per = 'context.account' }}
        undo = {{ tool = 'refund', args = {{ payment = 'result.id' }} }}
        then = ['mail']
        vouched = ['account', 'invoice']
        {verify}"
    );
    let mark =
        "risk = 'idempotent'\nkey = ['invoice']\nundo = { tool = 'unmark', args = { invoice = 'args.invoice' } }";
    let text = [
        format!("store.lease = '{LEASE_MS}ms'\n"),
        format!("limits = {{ delegation_depth = {DEPTH_MAX}, tasks_per_tree = {TREE_TASKS_MAX} }}\n"),
        "tokens.work = { secret = 'nobody-presents-this', roles = ['work'] }\n".into(),
        "models.m = { api = 'chat', model = 'simulated', base_url = 'http://model.invalid' }\n".into(),
        agent("clerk", all, "delegates = ['helper', 'inbox']"),
        agent("tidy", all, "delegates = ['helper']\non_partial = 'undo'"),
        agent("thrifty", all, "delegates = ['helper']\nbudget = { calls = 4, deadline = '1s' }"),
        agent("helper", writes, "delegates = ['helper']"),
        agent("inbox", writes, "untrusted = true\non_partial = 'undo'"),
        agent("admin", "['wipe']", ""),
        "[agents.outside]\ntools = ['fetch', 'mark', 'pay', 'mail', 'print']\n".into(),
        tool("look", "", "risk = 'read_only'"),
        tool("find", "", "risk = 'read_only'"),
        tool("fetch", "", "risk = 'read_only'\nuntrusted = true"),
        tool("wipe", "", "risk = 'idempotent'"),
        tool("mark", "'invoice'", mark),
        tool("unmark", "'invoice'", "risk = 'idempotent'"),
        tool("pay", "'invoice', 'amount'", &pay),
        tool("refund", "'payment'", &rule("payment")),
        tool("mail", "'invoice'", &if mail_has_key { rule("invoice") } else { String::new() }),
        tool("print", "'invoice'", &rule("invoice")),
    ];
    let config = Config::parse(&text.concat(), ".").unwrap_or_else(|error| panic!("{error}"));
    Setup { config: Arc::new(config), mail_has_key, description: format!("mail has a key: {mail_has_key}; {verify}") }
}

/// One submission, and the retries that operators order of it.
#[derive(Debug)]
pub struct Job {
    pub agent: &'static str,
    pub submitter: &'static str,
    pub account: &'static str,
    /// The one that its input names.
    pub invoice: &'static str,
    pub ceiling: Option<Vec<String>>,
    pub in_thread: bool,
    /// The same for the jobs of one thread.
    pub tree: usize,
}

impl Job {
    pub fn draw() -> Vec<Self> {
        let (count, threaded) = (pick(&[1, 1, 2, 2, 3]), fastrand::u8(..3) == 0);
        let job = |number| {
            let agent = pick(&["clerk", "clerk", "clerk", "tidy", "tidy", "thrifty", "inbox", "outside", "outside"]);
            let some = || ["mark", "pay", "mail"].into_iter().filter(|_| fastrand::u8(..3) > 0).map(String::from);
            Self {
                agent,
                submitter: if threaded { "shop" } else { pick(&["shop", "desk"]) },
                account: pick(&["A", "A", "A", "B"]),
                invoice: pick(&INVOICES[..2]),
                ceiling: (fastrand::u8(..5) == 0).then(|| some().collect()),
                in_thread: threaded,
                tree: if threaded { 0 } else { number },
            }
        };
        (0..count).map(job).collect()
    }

    pub fn is_external(&self) -> bool {
        self.agent == "outside"
    }

    /// Every input, a delegated one too, begins with its job's number.
    pub fn named_by(input: &str) -> Option<usize> {
        input.strip_prefix("job ")?.split(' ').next()?.parse().ok()
    }
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}
