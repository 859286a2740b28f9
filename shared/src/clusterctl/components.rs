//! Turns a release's components file into the objects to write, as clusterctl does.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::{
    CERT_MANAGER, CERT_MANAGER_VERSION, CORE_LABEL, Config, LABEL, PROVIDER_LABEL, Provider, Tag, images, namespace,
    placeholders,
    variables::{Expression, Template},
};
use crate::{
    kubernetes::{self, Identity, Kind, Metadata, ObjectRef, definitions, metadata, view_of},
    plan::Finding,
    text::is_switch,
    yaml,
};

/// Whose components they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Package {
    #[display("{CERT_MANAGER}")]
    CertManager,
    Provider(Provider),
}

impl Package {
    /// The labels by which clusterctl finds the package's objects.
    pub fn labels(&self) -> [(&'static str, String); 2] {
        let key = if *self == Self::CertManager { CORE_LABEL } else { PROVIDER_LABEL };
        [(LABEL, String::new()), (key, self.to_string())]
    }
}

#[derive(Clone, Default)]
pub struct Components {
    pub objects: Vec<Component>,
    pub namespace: String,
    /// Required variables that are not set. The objects hold stand-ins for them, so that every other
    /// check can still be made.
    pub missing: Vec<String>,
    /// The values that the user's variables put in, to keep out of the server's error messages.
    pub values: Vec<String>,
    /// The variables that are set, by name.
    pub variables: BTreeSet<String>,
    /// Those among them that are `true`, `false` or empty, which is no secret.
    pub switches: BTreeSet<String>,
    /// Those whose default is `true` or `false`.
    pub booleans: BTreeSet<String>,
    /// The repositories that the user redirects its images to.
    pub chosen_repositories: BTreeSet<String>,
    pub notes: Vec<Finding>,
}

#[derive(Clone)]
pub struct Component {
    pub reference: ObjectRef,
    pub object: Value,
    /// The object with a mark of `placeholders` in place of each variable, if it has any. Where their places cannot
    /// be told, it is a string of all the marks, as if together they gave the whole object.
    pub marked: Option<Value>,
}

/// An object, and the same with marks.
type Draft = (Value, Option<Value>);

impl Components {
    /// `target` replaces a provider's own namespace.
    pub fn render(
        text: &str,
        package: &Package,
        tag: &Tag,
        target: Option<&str>,
        config: &Config,
    ) -> Result<Self, String> {
        let chosen_repositories = config.images.repositories(&package.to_string());
        let mut components = Self { chosen_repositories, ..Self::default() };
        let mut drafts = match package {
            Package::CertManager => {
                parse(text, 0, &mut yaml::Reader::default())?.into_iter().map(|it| (it, None)).collect()
            }
            Package::Provider(_) => components.substitute(text, config)?,
        };
        if drafts.is_empty() {
            return Err("they hold no objects".to_owned());
        }
        let declared = namespace::declared(drafts.iter().map(|(object, _)| object))?;
        components.namespace = match (package, target.or(declared)) {
            (_, Some(namespace)) => namespace.to_owned(),
            (Package::CertManager, None) => CERT_MANAGER.to_owned(),
            (Package::Provider(_), None) => return Err("they have no Namespace: give --target-namespace".to_owned()),
        };
        if declared.is_none() && *package != Package::CertManager {
            drafts.insert(0, (namespace::object(&components.namespace), None));
        }

        let cluster_scoped = definitions::cluster_scoped_kinds(drafts.iter().map(|(object, _)| object));
        let mut places = HashMap::new();
        for (mut object, mut marked) in drafts {
            let title = format!("{} {}", metadata::kind(&object), metadata::name(&object));
            let notes = config.images.apply(&package.to_string(), &mut object);
            components.notes.extend(notes.map_err(|cause| format!("{title}: {cause}"))?);
            let namespaced = !cluster_scoped.contains(metadata::kind(&object));
            let finish = |object: &mut Value, is_marked| {
                tidy(object);
                fold_string_data(object, is_marked);
                place(object, package, tag, &components.namespace, namespaced)
            };
            finish(&mut object, false).map_err(|cause| format!("{title}: {cause}"))?;
            if let Some(marked @ Value::Object(_)) = &mut marked {
                // An image that holds a mark may not parse, and is then shown as the release has it.
                let _ = config.images.apply(&package.to_string(), marked);
                if finish(marked, true).is_err() {
                    *marked = marked.to_string().into();
                }
            }
            let reference = ObjectRef::of(&object).expect("checked when it was parsed");
            // As with any sequence of writes, the last of two objects with one name wins.
            let place = *places.entry(Identity::of(&reference)).or_insert(components.objects.len());
            let component = Component { reference, object, marked };
            match components.objects.get_mut(place) {
                Some(earlier) => *earlier = component,
                None => components.objects.push(component),
            }
        }
        Ok(components)
    }

    /// Works a document at a time, so that only the few with variables are parsed a second time.
    fn substitute(&mut self, text: &str, config: &Config) -> Result<Vec<Draft>, String> {
        let mut templates = Vec::new();
        for (lines_before, document) in split(text) {
            let template = Template::parse(document);
            let template = template.map_err(|error| format!("line {}: {}", lines_before + error.line, error.reason))?;
            templates.push((lines_before, template));
        }
        let lookup = |name: &str| config.variable(name);
        let missing = Template::missing(templates.iter().map(|(_, template)| template), &lookup);
        self.missing = missing.iter().map(|&name| name.to_owned()).collect();

        let (mut drafts, mut reader) = (Vec::new(), yaml::Reader::default());
        let (mut values, mut private) = (BTreeSet::new(), BTreeSet::new());
        for (lines_before, template) in &templates {
            let text = template.render_with(|expression| {
                if missing.contains(&expression.name) {
                    return "unset".to_owned();
                }
                let value = expression.evaluate(&lookup);
                if expression.is_set(&lookup) {
                    values.insert(value.clone());
                    if matches!(&*expression.evaluate(&|_| None), "true" | "false") {
                        self.booleans.insert(expression.name.to_owned());
                    }
                    self.variables.extend(expression.names().filter(|name| lookup(name).is_some()).map(str::to_owned));
                    if !expression.names().filter_map(lookup).all(|it| it.is_empty() || is_switch(it)) {
                        private.insert(expression.name.to_owned());
                    }
                }
                value
            });
            let has_variables = template.expressions().next().is_some();
            let objects = match parse(&text, *lines_before, &mut reader) {
                // What is missing may be what would make it valid.
                Err(_) if has_variables && !missing.is_empty() => continue,
                Err(cause) if has_variables => return Err(format!("{cause}; check the variables used there")),
                parsed => parsed?,
            };
            let mark = |expression: &Expression| {
                let is_default = !expression.is_set(&lookup) && !missing.contains(&expression.name);
                placeholders::mark(expression.name, is_default.then(|| expression.evaluate(&lookup)).as_deref())
            };
            let marked = has_variables.then(|| {
                let unplaced = || vec![template.expressions().map(mark).collect::<String>().into(); objects.len()];
                parse_marked(&template.render_with(mark), objects.len()).unwrap_or_else(unplaced)
            });
            let mut marked = marked.into_iter().flatten();
            drafts.extend(objects.into_iter().map(|object| (object, marked.next())));
        }
        self.switches = &self.variables - &private;
        self.values = values.into_iter().collect();
        Ok(drafts)
    }

    pub fn find(&self, reference: &ObjectRef) -> Option<&Component> {
        let identity = Identity::of(reference);
        self.objects.iter().find(|it| it.reference.name == reference.name && Identity::of(&it.reference) == identity)
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Component> {
        self.objects.iter().filter(|component| component.reference.kind == Kind::CRD)
    }

    /// The API groups of those definitions.
    pub(crate) fn defined_groups(&self) -> BTreeSet<&str> {
        self.definitions().map(|crd| kubernetes::text(&crd.object["spec"]["group"])).collect()
    }

    pub fn images(&self) -> BTreeSet<String> {
        self.objects.iter().flat_map(|component| images::of(&component.object)).map(str::to_owned).collect()
    }

    /// The missing variables that are part of an image's name.
    pub(crate) fn missing_in_images(&self) -> Vec<&str> {
        let marked = self.objects.iter().filter_map(|component| component.marked.as_ref());
        let images: Vec<_> = marked.flat_map(images::of).collect();
        let missing = self.missing.iter().map(String::as_str);
        missing.filter(|name| images.iter().any(|image| image.contains(&placeholders::mark(name, None)))).collect()
    }
}

/// The YAML documents of a text, each with the number of lines before it.
fn split(text: &str) -> Vec<(usize, &str)> {
    let is_separator = |&start: &usize| text.as_bytes().get(start + 3).is_none_or(u8::is_ascii_whitespace);
    let separators = memchr::memmem::find_iter(text.as_bytes(), "\n---").map(|at| at + 1).filter(is_separator);
    let (mut start, mut lines) = (0, 0);
    let documents = separators.chain([text.len()]).map(|end| {
        let document = (lines, &text[start..end]);
        lines += memchr::memchr_iter(b'\n', document.1.as_bytes()).count();
        start = end;
        document
    });
    documents.collect()
}

fn parse(text: &str, lines_before: usize, reader: &mut yaml::Reader) -> Result<Vec<Value>, String> {
    let objects = reader.objects(text).map_err(|error| {
        // Parsed again at its place in the file, for a line number that the user can find.
        yaml::documents(&("\n".repeat(lines_before) + text)).err().unwrap_or(error).to_string()
    })?;
    for object in &objects {
        let near = if lines_before > 0 { format!(" at line {}", lines_before + 1) } else { String::new() };
        let reference = ObjectRef::of(object).ok_or(format!("an object{near} lacks its apiVersion, kind or name"))?;
        view_of::<Metadata>(&object["metadata"]).map_err(|cause| format!("{reference}: in `metadata`, {cause}"))?;
    }
    Ok(objects)
}

/// The `count` objects of a marked document, if its marks can be given their places.
fn parse_marked(text: &str, count: usize) -> Option<Vec<Value>> {
    // A variable that starts its line brings its own indentation, so it may belong at any depth.
    let is_placed =
        |object: &Value| object.as_object().is_some_and(|map| !map.keys().any(|key| placeholders::is_mark(key)));
    let mut readings =
        placeholders::readings(text).filter_map(|text| parse(&text, 0, &mut yaml::Reader::default()).ok());
    readings.find(|objects| objects.len() == count && objects.iter().all(is_placed))
}

/// Drops what generators leave in a manifest but the server or a controller owns. Writing it would
/// undo their work, and comparing it would never come out equal.
pub(crate) fn tidy(object: &mut Value) {
    fn remove(holder: Option<&mut Value>, key: &str) -> Option<Value> {
        holder?.as_object_mut()?.shift_remove(key)
    }
    remove(Some(object), "status");
    for key in ["creationTimestamp", "resourceVersion", "uid", "generation", "managedFields"] {
        remove(object.get_mut("metadata"), key);
    }
    if !object["aggregationRule"].is_null() {
        remove(Some(object), "rules");
    }
    let annotations = object["metadata"]["annotations"].as_object();
    if annotations.is_some_and(|all| all.keys().any(|key| key.starts_with(namespace::INJECT_CA))) {
        remove(object.pointer_mut("/spec/conversion/webhook/clientConfig"), "caBundle");
        for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            remove(webhook.get_mut("clientConfig"), "caBundle");
        }
    }
}

/// Moves a Secret's `stringData` into its `data`. The server never returns it, so it could be neither
/// compared nor owned. Marks stay readable.
fn fold_string_data(object: &mut Value, is_marked: bool) {
    if metadata::kind(object) != "Secret" || !(object["data"].is_object() || object["data"].is_null()) {
        return;
    }
    let plain = match &object["stringData"] {
        Value::Object(plain) => plain.clone(),
        Value::String(marks) if is_marked => Map::from_iter([(marks.clone(), marks.as_str().into())]),
        // Anything else is the server's to refuse.
        _ => return,
    };
    object.as_object_mut().and_then(|object| object.shift_remove("stringData"));
    for (key, value) in plain {
        object["data"][key] = match value {
            Value::Null => "".into(),
            Value::String(_) if is_marked => value,
            Value::String(text) => BASE64_STANDARD.encode(text).into(),
            other => BASE64_STANDARD.encode(other.to_string()).into(),
        };
    }
}

/// Gives an object its namespace and clusterctl's marks.
fn place(object: &mut Value, package: &Package, tag: &Tag, target: &str, namespaced: bool) -> Result<(), String> {
    let old = metadata::namespace(object).unwrap_or_default().to_owned();
    if !namespaced {
        object["metadata"].as_object_mut().and_then(|metadata| metadata.shift_remove("namespace"));
    } else if old.is_empty() || *package != Package::CertManager {
        object["metadata"]["namespace"] = target.into();
    }
    for (key, value) in package.labels() {
        object["metadata"]["labels"][key] = value.into();
    }
    match package {
        Package::CertManager => object["metadata"]["annotations"][CERT_MANAGER_VERSION] = tag.to_string().into(),
        Package::Provider(_) => namespace::retarget(object, &old, target)?,
    }
    Ok(())
}
