//! Label selectors as `kubectl --selector` takes them.

use kube::core::{Expression, Selector};

/// An empty one is refused: it would take every node by accident.
pub fn parse_selector(text: &str) -> Result<Selector, String> {
    let mut is_in_list = false;
    let terms = text.split(|letter| {
        is_in_list = (is_in_list || letter == '(') && letter != ')';
        letter == ',' && !is_in_list
    });
    terms.map(|term| expression(term.trim())).collect::<Option<_>>().ok_or_else(|| {
        format!("{text:?} is invalid; use a label selector such as role=worker,zone in (a,b),!legacy")
    })
}

fn expression(term: &str) -> Option<Expression> {
    if let Some((head, list)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let (name, operator) = head.trim_end().split_once(' ')?;
        let values = list.split(',').map(value).collect::<Option<_>>()?;
        return match operator.trim() {
            "in" => Some(Expression::In(key(name)?, values)),
            "notin" => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(if let Some((name, wanted)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(wanted)?)
    } else if let Some((name, wanted)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(name)?, value(wanted)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    text.splitn(2, '/').all(|part| !part.is_empty() && is_word(part)).then(|| text.into())
}

fn value(text: &str) -> Option<String> {
    is_word(text.trim()).then(|| text.trim().into())
}

fn is_word(text: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;
    use crate::api::Labels;

    #[test]
    fn it_reads_what_kubectl_reads() {
        let labels = Labels::from([("a.io/role".into(), String::new()), ("zone".into(), "b".into())]);
        for (text, matches) in [
            ("a.io/role", true),
            ("a.io/role=", true),
            ("!a.io/role", false),
            (" zone == b , !old", true),
            ("zone!=b", false),
            ("zone in (a, b),a.io/role", true),
            ("zone notin(a,b)", false),
            ("zone=b,old", false),
        ] {
            assert_eq!(parse_selector(text).unwrap().matches(&labels), matches, "{text}");
        }
        for text in ["", " ", "a,", "=b", "a=b c", "a in (b", "a is (b)", "a>1", "a/b/c", "!a=b", "a: b"] {
            assert!(parse_selector(text).is_err(), "{text}");
        }
    }
}
