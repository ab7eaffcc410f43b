//! The shape of a UUID, and when two name the same machine.

/// `text` in lower case, if it is a UUID that could name a machine.
pub fn parse_uuid(text: &str) -> Option<String> {
    let id = text.trim().to_ascii_lowercase();
    let well_formed =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit());
    // Firmware without a UUID reports all zeros or all ones.
    let filled_with = |digit: u8| id.bytes().all(|b| b == b'-' || b == digit);
    (well_formed && !filled_with(b'0') && !filled_with(b'f')).then_some(id)
}

/// Whether two ids are equal, allowing for firmware that stores a UUID's first three fields in the other byte order.
pub fn same_uuid(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || parse_uuid(a).is_some_and(|a| swap_byte_order(&a).eq_ignore_ascii_case(b))
}

pub fn swap_byte_order(uuid: &str) -> String {
    let swap = |field: &str| (0..field.len()).step_by(2).rev().map(|at| &field[at..at + 2]).collect::<String>();
    let fields = uuid.split('-').enumerate().map(|(n, field)| if n < 3 { swap(field) } else { field.to_owned() });
    fields.collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_uuids_pass() {
        let id = "00112233-4455-6677-8899-aabbccddeeff";
        assert_eq!(parse_uuid(&format!("{}\n", id.to_uppercase())).as_deref(), Some(id));
        for text in ["", "i-0000002a", "iid-datasource-none", "00000000-0000-0000-0000-000000000000", &id[1..]] {
            assert_eq!(parse_uuid(text), None, "{text}");
        }
    }

    #[test]
    fn byte_order_does_not_tell_machines_apart() {
        let id = "00112233-4455-6677-8899-aabbccddeeff";
        assert!(same_uuid(id, "33221100-5544-7766-8899-AABBCCDDEEFF"));
        assert!(!same_uuid(id, "33221100-5544-7766-9988-aabbccddeeff"));
    }
}
