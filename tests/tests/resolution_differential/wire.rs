//! Real queries, and upstreams whose replies say who was asked for what.

use std::{
    net::{IpAddr, SocketAddr, UdpSocket},
    thread,
    time::Duration,
};

use hickory_proto::{
    op::{Message, MessageType, Query as Question, ResponseCode},
    rr::{Name, RData, Record, rdata::TXT},
};
use kcp_shared::corefile::resolution::Query;

const MARK: &str = "upstream";

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub rcode: &'static str,
    /// It repeats the question that was asked, or is a failure anyway.
    pub is_acceptable: bool,
    /// The name on the first record.
    pub owner: Option<String>,
    /// The data of the records, sorted, without the mark.
    pub answers: Vec<String>,
    pub mark: Option<String>,
}

pub fn mark(upstream: &str, name: &str, record_type: &str) -> String {
    format!("{MARK} {upstream} {name} {record_type}")
}

/// It runs until the test ends.
pub fn start_upstream(rcode: ResponseCode) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let mut message = Message::from_vec(&buffer[..length]).unwrap();
            let (name, record_type) = (message.queries[0].name().clone(), message.queries[0].query_type());
            let text = mark(&address.to_string(), &name.to_ascii(), &record_type.to_string());
            message.answers.push(Record::from_rdata(
                name,
                60,
                RData::TXT(TXT::try_new([text.into_bytes()].into_iter()).unwrap()),
            ));
            (message.metadata.message_type, message.metadata.response_code) = (MessageType::Response, rcode);
            socket.send_to(&message.to_vec().unwrap(), client).unwrap();
        }
    });
    address
}

/// `None` if no reply that can be read comes in time.
pub fn ask(server: SocketAddr, client: IpAddr, query: &Query, patience: Duration) -> Option<Reply> {
    let question = Question::query(Name::from_ascii(&query.name).unwrap(), query.record_type.parse().unwrap());
    let mut request = Message::query();
    request.queries.push(question.clone());
    let socket = UdpSocket::bind((client, 0)).unwrap();
    socket.connect(server).unwrap();
    socket.set_read_timeout(Some(patience)).unwrap();
    socket.send(&request.to_vec().unwrap()).unwrap();
    let mut buffer = [0; 4096];
    let length = socket.recv(&mut buffer).ok()?;
    let message = Message::from_vec(&buffer[..length]).ok()?;
    let texts = message.answers.iter().map(|record| match &record.data {
        // The strings of a HINFO record have no common spelling.
        RData::HINFO(_) => "ANY obsoleted See RFC 8482".to_owned(),
        data => data.to_string(),
    });
    let (marks, mut answers): (Vec<_>, Vec<_>) = texts.partition(|text| text.starts_with(MARK));
    answers.sort();
    let rcode = match message.metadata.response_code {
        ResponseCode::NoError => "NOERROR",
        ResponseCode::NXDomain => "NXDOMAIN",
        ResponseCode::ServFail => "SERVFAIL",
        ResponseCode::Refused => "REFUSED",
        other => panic!("{query:?} got {other}"),
    };
    Some(Reply {
        rcode,
        is_acceptable: message.queries == [question] || ["SERVFAIL", "REFUSED"].contains(&rcode),
        owner: message.answers.first().map(|record| record.name.to_ascii().to_ascii_lowercase()),
        answers,
        mark: marks.into_iter().next(),
    })
}
