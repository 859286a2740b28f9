//! Reads objects and lists, and answers a planner's questions with them.

use kcp_shared::{
    object::{Input, ObjectRef},
    snapshot::{Query, Selection},
    yaml,
};
use serde_json::Value;

use super::{ApiError, Call, Cluster};

const PAGE_SIZE: &str = "500";
/// A busy server gets a few more tries. One that does not answer is reported at once.
const READ_RETRIES: u32 = 4;

impl Cluster {
    pub async fn read(&self, call: &Call) -> Result<Value, ApiError> {
        let mut attempt = 0;
        loop {
            match self.send(call).await {
                Err(error) if error.status().is_some() && error.is_transient() && attempt < READ_RETRIES => {
                    tokio::time::sleep(error.pause(attempt)).await;
                    attempt += 1;
                }
                reply => return reply?.json(),
            }
        }
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Value, ApiError> {
        self.read(&Call::get(self.path(object).await?)).await
    }

    /// Every page of a list, with each item's type filled in.
    pub async fn list(&self, selection: &Selection) -> Result<Vec<Value>, ApiError> {
        let path = self.collection_path(&selection.kind, selection.namespace.as_deref()).await?;
        let mut first_page = Call::get(path).with_query("limit", PAGE_SIZE);
        if !selection.labels.is_empty() {
            first_page = first_page.with_query("labelSelector", &selection.label_selector());
        }
        if let Some(secret_type) = selection.secret_type {
            first_page = first_page.with_query("fieldSelector", &format!("type={secret_type}"));
        }
        let (mut items, mut call) = (Vec::new(), first_page.clone());
        loop {
            let page = self.read(&call).await?;
            let next = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned);
            if page["items"].is_array() {
                let earlier = items.len();
                yaml::unpack(page, &mut items);
                items[earlier..].iter_mut().for_each(|item| selection.trim(item));
            }
            match next {
                Some(token) => call = first_page.clone().with_query("continue", &token),
                None => return Ok(items),
            }
        }
    }

    pub async fn answer(&self, query: &Query) -> Result<Input<Value>, ApiError> {
        let read = match query {
            Query::Get(object) => self.get(object).await,
            Query::List(selection) => self.list(selection).await.map(Value::Array),
            Query::ServerVersion => self.read(&Call::get("/version")).await,
        };
        match read {
            Ok(value) => Ok(Input::Present(value)),
            Err(error) if error.status() == Some(404) => Ok(Input::Absent),
            // A refused impersonation is a fault of the command line, not of one object.
            Err(error) if error.status() == Some(403) && !error.to_string().contains("cannot impersonate") => {
                Ok(Input::Forbidden)
            }
            // The server is fine, and only this kind's controller is away.
            Err(error) if error.to_string().contains("conversion webhook for") => {
                Ok(Input::Unreadable("its conversion webhook does not answer".to_owned()))
            }
            Err(error) => Err(error),
        }
    }
}
