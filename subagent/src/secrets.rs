//! Finds the secrets in a configuration, and takes them out of what servers and programs say.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use interlock_common::config::{CommandConfig, Config, McpServer, ModelConfig, Template, TransportConfig};
use percent_encoding::percent_decode_str;
use std::collections::{BTreeMap, BTreeSet};
use url::{Url, form_urlencoded};

const MASK: &str = "[secret]";
/// Anything shorter would match ordinary words. No shorter than the mask, so that scrubbing never lengthens text.
const SECRET_BYTES_MIN: usize = MASK.len();
const TOKEN_BYTES_MIN: usize = 16;

pub struct Secrets(Option<AhoCorasick>);

impl Secrets {
    /// All that this process can resolve, since a tool may come across the secrets of another.
    pub fn of(config: &Config) -> Self {
        let mut found = Found::default();
        config.variables.iter().for_each(|name| found.variable(name));
        config.tokens.values().for_each(|token| found.whole(&token.secret));
        config.store.url.iter().for_each(|url| found.setting("", url));
        config.models.values().for_each(|model| found.model(model));
        for tool in config.tools.values() {
            match &tool.transport {
                TransportConfig::Http(http) => found.server(Some(&http.url), &http.headers),
                TransportConfig::Command(command) => found.command(command),
                TransportConfig::Caller => {}
            }
        }
        for mcp in config.mcp.values() {
            match &mcp.server {
                McpServer::Http { url, headers } => found.server(Some(url), headers),
                McpServer::Stdio(command) => found.command(command),
            }
        }
        found.into()
    }

    pub fn of_model(model: &ModelConfig) -> Self {
        let mut found = Found::default();
        found.model(model);
        found.into()
    }

    pub fn scrub(&self, text: String) -> String {
        match &self.0 {
            Some(secrets) if secrets.is_match(&text) => secrets.replace_all(&text, &vec![MASK; secrets.patterns_len()]),
            Some(_) | None => text,
        }
    }

    pub fn text(&self, bytes: Vec<u8>) -> String {
        self.scrub(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
    }
}

#[derive(Default)]
struct Found(BTreeSet<String>);

impl Found {
    fn model(&mut self, model: &ModelConfig) {
        model.api_key.iter().for_each(|key| self.whole(key));
        self.server(model.base_url.as_ref(), &model.headers);
    }

    fn server(&mut self, url: Option<&Template>, headers: &BTreeMap<String, Template>) {
        url.into_iter().for_each(|url| self.setting("", url));
        headers.iter().for_each(|(name, value)| self.setting(name, value));
    }

    fn command(&mut self, command: &CommandConfig) {
        command.argv.iter().for_each(|word| self.setting("", word));
        command.env.iter().for_each(|(name, value)| self.setting(name, value));
    }

    fn whole(&mut self, template: &Template) {
        template.resolve("").iter().for_each(|value| self.add(value));
    }

    fn setting(&mut self, name: &str, template: &Template) {
        for variable in template.variables() {
            self.variable(variable);
        }
        template.resolve("").iter().for_each(|value| self.named(name, value));
    }

    /// Hosts, regions and addresses come from variables too, and a result that names one must stay whole.
    fn variable(&mut self, name: &str) {
        let Ok(value) = std::env::var(name) else { return };
        self.named(name, value.trim());
        if !std::path::Path::new(&value).exists() {
            let words = value.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
            words.filter(|word| looks_random(word)).for_each(|word| self.add(word));
        }
    }

    fn named(&mut self, name: &str, value: &str) {
        match Url::parse(value) {
            Ok(url) if url.has_host() => self.url(&url),
            _ if is_telling(name) => {
                self.add(value);
                // `Bearer TOKEN`
                value.split_once(' ').into_iter().for_each(|(_, credentials)| self.add(credentials.trim()));
            }
            _ => {}
        }
    }

    fn url(&mut self, url: &Url) {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let (user, password) = (decoded(url.username()), decoded(url.password().unwrap_or_default()));
        self.add(&password);
        self.add(&BASE64_STANDARD.encode(format!("{user}:{password}")));
        if password.is_empty() && url.scheme().starts_with("http") {
            self.add(&user);
        }
        let fixed = url.query_pairs().filter(|(name, value)| is_telling(name) && !value.contains('{'));
        fixed.for_each(|(_, value)| self.add(&value));
    }

    /// Also as it reads in JSON and in a URL.
    fn add(&mut self, secret: &str) {
        if secret.len() >= SECRET_BYTES_MIN {
            let quoted = serde_json::Value::from(secret).to_string();
            let in_json = &quoted[1..quoted.len() - 1];
            let in_url = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            self.0.extend([secret.into(), in_json.into(), in_json.replace('/', "\\/"), in_url]);
        }
    }
}

impl From<Found> for Secrets {
    fn from(Found(secrets): Found) -> Self {
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets);
        Self((!secrets.is_empty()).then(|| build().expect("settings are far below the automaton's size limit")))
    }
}

fn is_telling(name: &str) -> bool {
    const ENDINGS: &str = "key keys token tokens secret secrets pass password passwd passphrase passcode auth \
        authentication authorization credential credentials cookie cookies signature";
    // By word, so that KEYCLOAK_REALM and GIT_AUTHOR_NAME are not.
    let name = name.to_ascii_lowercase();
    name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| ENDINGS.split(' ').any(|end| word.ends_with(end)))
}

/// A long run of letters and digits, or a UUID; not `billing-production-2`.
fn looks_random(word: &str) -> bool {
    let changes = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    let is_word = |run: &str| run.bytes().all(|byte| byte.is_ascii_lowercase());
    let has_long_run = word.split(['_', '-']).any(|run| run.len() >= TOKEN_BYTES_MIN && !is_word(run));
    has_long_run || word.len() >= 2 * TOKEN_BYTES_MIN && changes.count() >= 6
}
