//! Reads objects and lists, and answers a planner's questions with them.

use kcp_shared::kubernetes::{Input, ObjectRef, Query, Selection};
use serde_json::Value;

use super::{ApiError, Call, Cluster, Reply, page::Page};

const PAGE_SIZE: &str = "500";
/// Fields are picked from the lists that can be huge, and a page is then most of what is held.
const PICKED_PAGE_SIZE: &str = "200";
/// A busy server gets a few more tries. One that does not answer is reported at once.
const READ_RETRIES: u32 = 4;

impl Cluster {
    pub async fn read(&self, call: &Call) -> Result<Value, ApiError> {
        self.reply_to(call).await?.json()
    }

    async fn reply_to(&self, call: &Call) -> Result<Reply, ApiError> {
        let mut attempt = 0;
        loop {
            match self.send(call).await {
                Err(error) if error.status().is_some() && error.is_transient() && attempt < READ_RETRIES => {
                    tokio::time::sleep(error.pause(attempt)).await;
                    attempt += 1;
                }
                reply => return reply,
            }
        }
    }

    pub async fn get(&self, object: &ObjectRef) -> Result<Value, ApiError> {
        self.read(&Call::get(self.path(object).await?)).await
    }

    /// Every page of a list, with each item's type filled in.
    pub async fn list(&self, selection: &Selection) -> Result<Vec<Value>, ApiError> {
        let path = self.collection_path(&selection.kind, selection.namespace.as_deref()).await?;
        let size = if selection.kept.is_some() { PICKED_PAGE_SIZE } else { PAGE_SIZE };
        let mut first_page = Call::get(path).with_query("limit", size);
        if selection.kept.is_some_and(|fields| fields.iter().all(|field| field[0] == "metadata")) {
            first_page = first_page.for_metadata_of_list();
        }
        if !selection.labels.is_empty() {
            first_page = first_page.with_query("labelSelector", &selection.label_selector());
        }
        if let Some(secret_type) = selection.secret_type {
            first_page = first_page.with_query("fieldSelector", &format!("type={secret_type}"));
        }
        let (mut items, mut call) = (Vec::new(), first_page.clone());
        loop {
            let page = Page::of(&self.reply_to(&call).await?, selection)?;
            items.extend(page.objects);
            match page.next {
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
