//! The cluster whose Corefile a command reads when it is given no file.

use kcp_shared::{
    coredns::{CorednsRequest, files::FileRequest},
    kubernetes::Snapshot,
    plan::Plan,
};

use crate::{arguments::Global, cluster::Cluster, outcome::Result, source::Source};

pub(crate) struct Live<'a> {
    global: &'a Global,
    pub request: CorednsRequest<'a>,
}

impl<'a> Live<'a> {
    pub(crate) fn new(global: &'a Global, deployment: &str, asked: FileRequest<'a>) -> Self {
        let usual = CorednsRequest::new(asked.knowledge);
        let request = CorednsRequest {
            namespace: global.connection.namespace.clone().unwrap_or(usual.namespace),
            deployment: deployment.to_owned(),
            from: asked.version,
            kubernetes: asked.kubernetes,
            extra_plugins: asked.extra_plugins.to_vec(),
            is_air_gapped: asked.is_air_gapped,
            cluster_domain: asked.cluster_domain.map(str::to_owned),
            ..usual
        };
        Self { global, request }
    }

    pub(crate) async fn plan<Facts>(&self, plan: impl Fn(&Snapshot) -> Plan<Facts>) -> Result<Plan<Facts>> {
        let fix = "choose a cluster with --kubeconfig or --context, or name a file (- is standard input)";
        let cluster = Cluster::chosen_by(&self.global.connection).await.map_err(|failure| failure.with_fix(fix))?;
        let mut source = Source::of(&cluster);
        let plan = source.plan(plan).await?;
        Ok(Plan { cluster: source.name(), ..plan })
    }
}
