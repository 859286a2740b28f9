//! Builds RFC 6902 patches that change only what must change, on condition of what was read.

use json_patch::{
    AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation,
    jsonptr::{Pointer, PointerBuf},
};
use serde::Serialize;
use serde_json::{Map, Value};

/// A JSON Pointer from unescaped parts: `path!["spec", "containers", index, "image"]`.
macro_rules! json_pointer {
    ($($part:expr),* $(,)?) => {
        $crate::kubernetes::Path::from_tokens([$($part.to_string()),*])
    };
}
pub(crate) use json_pointer as path;

pub type Path = PointerBuf;

/// A patch whose `test` operations come first, so that they all speak of the object as it was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ConditionalPatch {
    pub patch: Patch,
    /// Paths that must still hold nothing, which RFC 6902 has no way to test.
    #[serde(rename = "requireAbsent", skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<Path>,
}

impl ConditionalPatch {
    /// The paths whose condition `live` no longer meets.
    pub fn unmet_conditions<'a>(&'a self, live: &Value) -> Vec<&'a Pointer> {
        let changed = self.patch.iter().filter_map(|operation| match operation {
            PatchOperation::Test(test) if live.pointer(test.path.as_str()) != Some(&test.value) => Some(&*test.path),
            _ => None,
        });
        let appeared = self.absent.iter().filter(|path| value_at(live, path).is_some());
        changed.chain(appeared.map(|path| &**path)).collect()
    }

    /// The operations that change something, without the conditions.
    pub fn changes(&self) -> impl Iterator<Item = &PatchOperation> {
        self.patch.iter().filter(|operation| !matches!(operation, PatchOperation::Test(_)))
    }
}

fn value_at<'a>(object: &'a Value, path: &Pointer) -> Option<&'a Value> {
    object.pointer(path.as_str()).filter(|value| !value.is_null())
}

/// An object being edited. Each edit is made conditional on the value that it replaces.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    before: Value,
    after: Value,
    tested: Vec<TestOperation>,
    absent: Vec<Path>,
    changes: Vec<PatchOperation>,
}

impl Edit {
    pub fn of(object: &Value) -> Self {
        Self { before: object.clone(), after: object.clone(), ..Self::default() }
    }

    /// The object with the edits so far.
    pub fn result(&self) -> &Value {
        &self.after
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Makes the patch conditional on a field that it does not change but relies on.
    pub(crate) fn require(&mut self, path: &Pointer) {
        let covered = |earlier: &Path| path.starts_with(earlier);
        if self.tested.iter().map(|test| &test.path).chain(&self.absent).any(covered) {
            return;
        }
        match value_at(&self.before, path) {
            Some(value) => self.tested.push(TestOperation { path: path.to_buf(), value: value.clone() }),
            None => self.absent.push(path.to_buf()),
        }
    }

    /// Sets a field, creating the maps that lead to it.
    pub fn set(&mut self, path: &Pointer, value: impl Into<Value>) {
        let value = value.into();
        if value_at(&self.after, path) == Some(&value) {
            return;
        }
        if let Some((parent, key)) = path.split_back()
            && value_at(&self.after, parent).is_none()
        {
            return self.set(parent, Map::from_iter([(key.decoded().into_owned(), value)]));
        }
        self.require(path);
        let path = path.to_buf();
        self.change(match value_at(&self.after, &path) {
            Some(_) => PatchOperation::Replace(ReplaceOperation { path, value }),
            None => PatchOperation::Add(AddOperation { path, value }),
        });
    }

    /// Adds to the end of a list, creating it if need be.
    pub fn append(&mut self, list: &Pointer, value: impl Into<Value>) {
        if value_at(&self.after, list).is_none() {
            return self.set(list, vec![value.into()]);
        }
        self.require(list);
        self.change(PatchOperation::Add(AddOperation { path: list.with_trailing_token("-"), value: value.into() }));
    }

    pub fn remove(&mut self, path: &Pointer) {
        if value_at(&self.after, path).is_some() {
            self.require(path);
            self.change(PatchOperation::Remove(RemoveOperation { path: path.to_buf() }));
        }
    }

    fn change(&mut self, operation: PatchOperation) {
        json_patch::patch(&mut self.after, std::slice::from_ref(&operation))
            .expect("paths come from a view of the same object");
        self.changes.push(operation);
    }

    /// The patch, the object before it and the object after it.
    pub fn finish(self) -> (ConditionalPatch, Value, Value) {
        let operations = self.tested.into_iter().map(PatchOperation::Test).chain(self.changes).collect();
        (ConditionalPatch { patch: Patch(operations), absent: self.absent }, self.before, self.after)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn edits_are_conditional_on_what_they_replace() {
        let object = json!({"metadata": {}, "data": {"a/b": "old", "other": "kept"}});
        let mut edit = Edit::of(&object);
        edit.set(&path!["data", "a/b"], "new");
        edit.set(&path!["metadata", "annotations", "x"], "1");
        edit.set(&path!["metadata", "annotations", "y"], "2");
        let (patch, _, after) = edit.finish();
        assert_eq!(
            after,
            json!({"metadata": {"annotations": {"x": "1", "y": "2"}}, "data": {"a/b": "new", "other": "kept"}})
        );

        assert!(patch.unmet_conditions(&json!({"metadata": {}, "data": {"a/b": "old", "other": "edited"}})).is_empty());
        let raced = json!({"metadata": {"annotations": {"z": "3"}}, "data": {"a/b": "edited"}});
        let unmet: Vec<_> = patch.unmet_conditions(&raced).iter().map(|path| path.as_str()).collect();
        assert_eq!(unmet, ["/data/a~1b", "/metadata/annotations"]);
    }

    #[test]
    fn setting_the_present_value_is_no_edit() {
        let mut edit = Edit::of(&json!({"a": 1}));
        edit.set(&path!["a"], 1);
        edit.remove(&path!["b"]);
        assert!(edit.is_empty());
    }
}
