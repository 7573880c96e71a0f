//! What `interlock dev` leaves in `.interlock/`, so that the other commands find it.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub struct DevFolder(PathBuf);

impl DevFolder {
    pub fn within(folder: &Path) -> Self {
        Self(folder.join(".interlock"))
    }

    pub fn url(&self) -> Option<String> {
        self.read("url")
    }

    pub fn token(&self) -> Option<String> {
        self.read("token")
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}
