//! What a configuration is made of: the file, its expressions and its schemas.

mod expressions;
mod files;
