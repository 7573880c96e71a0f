//! The console, in real Chromium and over plain HTTP.

mod access;
mod browser;
mod deciding;
mod lists;
mod looks;
mod office;
mod sessions;
