//! The usage page, and its export.

use askama::Template;
use axum::routing::get;
use eridis_proto::v1::{GetUsageReportRequest, GetUsageReportResponse, UsageGrouping};

use crate::Routes;
use crate::energy::{csv_file, period};
use crate::shell::{Answer, Form, Page, Visitor};

const GROUPINGS: [(&str, &str); 3] =
    [("user", "User"), ("project", "Project"), ("both", "User in a project")];

pub fn routes() -> Routes {
    Routes::new().route("/usage", get(show))
}

#[derive(Template)]
#[template(path = "usage/page.html")]
struct Usage<'a> {
    visitor: &'a Visitor,
    form: &'a Form,
    report: Option<GetUsageReportResponse>,
}

async fn show(visitor: Visitor, mut form: Form) -> Answer {
    for (name, usual) in [("by", "user"), ("from", "30 days ago"), ("to", "now")] {
        form.suggest(name, usual);
    }
    let (from, to) = period(&mut form, &visitor);
    let grouping = |name: &str| {
        let name = format!("USAGE_GROUPING_{}", name.to_uppercase());
        UsageGrouping::from_str_name(&name).ok_or("choose one")
    };
    let mut report = None;
    if let Some(by) = form.required("by", grouping).filter(|_| form.is_sound()) {
        let request = GetUsageReportRequest { by: by.into(), from, to, ..<_>::default() };
        match visitor.manager.usage().get_usage_report(request).await {
            Ok(found) if form.has("csv") => return csv_file("usage", found.get_ref().to_csv()),
            Ok(found) => report = Some(found.into_inner()),
            Err(status) => form.refuse(status, &["from", "to"], &visitor.clock)?,
        }
    }
    Page::with_form("Usage", &form, &Usage { visitor: &visitor, form: &form, report })
}
