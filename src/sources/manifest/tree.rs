//! A YAML value as JSON, beside a tree of its lines.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value as Json};
use serde_saphyr::Spanned;

#[derive(Clone, Default)]
pub struct Lines {
    pub line: u64,
    /// A map's entries or a sequence's items, which have no name.
    pub children: Box<[(Box<str>, Lines)]>,
}

impl Lines {
    pub fn find(&self, path: &[&str]) -> u64 {
        let Some((first, rest)) = path.split_first() else {
            return self.line;
        };
        let named = self.children.iter().find(|(name, _)| **name == **first);
        let child = named.or_else(|| self.children.get(first.parse::<usize>().ok()?));
        child.map_or(self.line, |(_, lines)| lines.find(rest))
    }

    pub fn shift(&mut self, lines: u64) {
        self.line += lines;
        for (_, child) in &mut self.children {
            child.shift(lines);
        }
    }
}

pub struct Tree {
    pub json: Json,
    pub children: Box<[(Box<str>, Lines)]>,
}

impl<T: Into<Json>> From<T> for Tree {
    fn from(scalar: T) -> Self {
        Self {
            json: scalar.into(),
            children: Box::default(),
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Json::Null.into())
    }

    fn visit_none<E>(self) -> Result<Tree, E> {
        Ok(Json::Null.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        Ok(value.into())
    }

    /// kubectl sends `80.0` as 80.
    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        Ok(if (value as i64) as f64 == value {
            (value as i64).into()
        } else {
            value.into()
        })
    }

    fn visit_str<E>(self, value: &str) -> Result<Tree, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let (mut items, mut children) = (Vec::new(), Vec::new());
        while let Some(Spanned { value, defined, .. }) = access.next_element::<Spanned<Tree>>()? {
            children.push((
                Box::default(),
                Lines {
                    line: defined.line(),
                    children: value.children,
                },
            ));
            items.push(value.json);
        }
        items.shrink_to_fit();
        Ok(Tree {
            json: Json::Array(items),
            children: children.into(),
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Tree, A::Error> {
        let (mut entries, mut children) = (Map::new(), Vec::new());
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Tree>()? {
            children.push((
                key.value.as_str().into(),
                Lines {
                    line: key.defined.line(),
                    children: value.children,
                },
            ));
            entries.insert(key.value, value.json);
        }
        Ok(Tree {
            json: Json::Object(entries),
            children: children.into(),
        })
    }
}
