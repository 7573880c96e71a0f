//! The shape of a parsed expression.

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr},
};

pub fn parts(tree: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut tree.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => map.entries.iter_mut().flat_map(|entry| entry_parts(&mut entry.expr)).collect(),
        Expr::Struct(record) => record.entries.iter_mut().flat_map(|entry| entry_parts(&mut entry.expr)).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn entry_parts(entry: &mut EntryExpr) -> Vec<&mut IdedExpr> {
    match entry {
        EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
        EntryExpr::StructField(field) => vec![&mut field.value],
    }
}

/// Whether it has a macro like `all` or `map`.
pub fn has_loop(tree: &mut IdedExpr) -> bool {
    matches!(tree.expr, Expr::Comprehension(_)) || parts(tree).into_iter().any(has_loop)
}

/// The parser limits brackets only, but `a + b + c` nests too, and the evaluator recurses.
pub fn is_within(tree: &mut IdedExpr, levels: u16) -> bool {
    levels > 0 && parts(tree).into_iter().all(|part| is_within(part, levels - 1))
}
