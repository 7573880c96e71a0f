//! The `interlock` binary, as people and scripts use it.

mod demo;
mod dev;
mod examples;
mod operate;
mod project;
mod run;
mod setup;
mod terminal;
