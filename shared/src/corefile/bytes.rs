//! CoreDNS reads any bytes: one that is not UTF-8 counts as some character of a word or comment.
//! Each such byte gets a private-use character here, so that it can be written back.

const FIRST_STAND_IN: u32 = 0x10_FF00;

pub fn to_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let mut text = String::new();
        for chunk in error.as_bytes().utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(FIRST_STAND_IN + u32::from(byte))));
        }
        text
    })
}

/// The inverse of [`to_text`], unless the bytes spelled one of the stand-ins themselves.
pub fn from_text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut copied = 0;
    // Every stand-in starts with this byte, which is otherwise very rare.
    for start in memchr::memchr_iter(0xF4, text.as_bytes()) {
        let offset = text[start..].chars().next().and_then(|c| u32::from(c).checked_sub(FIRST_STAND_IN));
        if let Some(byte @ 0x80..) = offset.and_then(|offset| u8::try_from(offset).ok()) {
            bytes.extend_from_slice(&text.as_bytes()[copied..start]);
            bytes.push(byte);
            copied = start + char::MAX.len_utf8();
        }
    }
    bytes.extend_from_slice(&text.as_bytes()[copied..]);
    bytes
}
