//! What `corefile-migrate` prints and writes.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
};

use kcp_tests::Run;

use super::{Folder, OLD, UP, errors, findings, without_upstream};

#[test]
fn only_the_result_goes_to_standard_output() {
    let folder = Folder::with(&[("Corefile", OLD)]);
    let output = folder.command(&format!("corefile-migrate - {UP}")).run_with_input(OLD).success();
    assert_eq!(output.stdout, without_upstream(OLD));
    assert!(output.stderr.contains("standard input:3:9"), "{output}");
    let report = folder.migrate(&format!("Corefile {UP} -o json --exit-code")).exits(3).json();
    assert_eq!(report["plans"][0]["status"], "ready");
    assert_eq!(folder.read("Corefile"), OLD);
    folder.migrate("Corefile --to 1.8.4").exits(2).says("--from");
    folder.migrate(&format!("- {UP} --write")).exits(2).says("needs a file");
    folder.shell(&format!("kcp corefile-migrate Corefile {UP} > /dev/full")).exits(2).says("cannot write the output");
}

#[test]
fn writing_swaps_the_file_behind_a_link_and_keeps_its_mode() {
    let folder = Folder::with(&[("real/Corefile", OLD)]);
    let real = folder.path("real/Corefile");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real/Corefile", folder.path("link")).unwrap();
    let reader = fs::File::open(&real).unwrap();

    assert_eq!(folder.migrate(&format!("link {UP} --write")).success().stdout, "");
    assert_eq!(folder.read("real/Corefile"), without_upstream(OLD));
    assert_eq!(std::io::read_to_string(&reader).unwrap(), OLD, "a reader in mid-file sees one version");
    assert!(folder.path("link").is_symlink());
    let written = fs::metadata(&real).unwrap();
    assert_eq!(written.mode() & 0o7777, 0o640);
    assert_eq!(fs::read_dir(folder.path("real")).unwrap().count(), 1);

    folder.migrate(&format!("link {UP} --write")).success().says("needs no edit");
    assert_eq!(fs::metadata(&real).unwrap().ino(), written.ino());
}

#[test]
fn a_write_that_fails_midway_leaves_the_file_whole() {
    let text = format!("{OLD}{}", "# padding\n".repeat(1000));
    let folder = Folder::with(&[("Corefile", &text)]);
    let script = format!("trap '' XFSZ; ulimit -f 2; kcp corefile-migrate Corefile {UP} --write");
    folder.shell(&script).exits(2).says("cannot write Corefile");
    assert_eq!(folder.read("Corefile"), text);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn a_result_that_would_not_load_is_neither_printed_nor_written() {
    for fault in ["federation cluster.local {\n a b.example\n }", "forwrd . 192.0.2.1"] {
        let text = OLD.replace("forward . 192.0.2.1", fault);
        let folder = Folder::with(&[("Corefile", &text)]);
        for mode in ["", "--write", "--diff"] {
            assert_eq!(folder.migrate(&format!("Corefile {UP} {mode}")).exits(1).says("Corefile:6:5").stdout, "");
        }
        assert_eq!(folder.read("Corefile"), text);
    }
}

#[test]
fn bytes_that_are_not_utf_8_survive_on_an_edited_line() {
    let spelled =
        |plugin: &[u8]| [b"\xef\xbb\xbf# caf\xe9\r\n. {\r\n\t", plugin, b" . 192.0.2.1 # \xfc\xc3\xa9\r\n}"].concat();
    let folder = Folder::with(&[("odd", &format!("# \u{10ffe9}\n{OLD}"))]);
    folder.write("Corefile", spelled(b"proxy"));
    folder.shell("kcp corefile-migrate Corefile --from 1.4.0 --to 1.8.4 > printed").success();
    folder.migrate("Corefile --from 1.4.0 --to 1.8.4 --write").success();
    for name in ["Corefile", "printed"] {
        assert_eq!(fs::read(folder.path(name)).unwrap(), spelled(b"forward"));
    }
    folder.migrate(&format!("odd {UP} --write")).exits(2).says("cannot keep");
}

#[test]
fn a_diff_is_unified_and_masks_credentials() {
    let text = ". {\n etcd {\n  credentials root hunter2\n }\n kubernetes {\n  upstream\n  ttl 5\n }\n}";
    let folder = Folder::with(&[("near", text)]);
    let expected = "--- near\n+++ near\n@@ -3,7 +3,6 @@\n   credentials <hidden>\n  }\n  kubernetes {\n-  upstream\n   \
                    ttl 5\n  }\n }\n\\ No newline at end of file\n";
    assert_eq!(folder.migrate(&format!("near {UP} --diff")).success().stdout, expected);
    assert_eq!(folder.read("near"), text);
    assert!(folder.migrate(&format!("near {UP}")).stdout.contains("hunter2"), "the result is the whole file");
}

#[test]
fn new_defaults_are_offered_and_added_only_on_request() {
    let folder = Folder::with(&[("Corefile", OLD)]);
    assert!(!folder.migrate(&format!("Corefile {UP}")).says("--new-defaults").stdout.contains("max_concurrent"));
    assert!(folder.migrate(&format!("Corefile {UP} --new-defaults")).success().stdout.contains("max_concurrent 1000"));
}

#[test]
fn an_imported_file_is_written_only_on_request() {
    let (main, imported) =
        (format!("{OLD}example.org {{\n import part\n}}\n"), "kubernetes {\n  upstream\n  ttl 5\n}\n");
    let folder = Folder::with(&[("Corefile", &main), ("part", imported)]);
    for mode in ["", "--write"] {
        folder.migrate(&format!("Corefile {UP} {mode}")).exits(1).says("part needs edits too");
    }
    folder.migrate(&format!("Corefile {UP} --diff")).success().says("--- Corefile\n").says("--- part\n");
    assert_eq!([folder.read("Corefile"), folder.read("part")], [&main, imported]);

    folder.write("part", format!("{imported}federation cluster.local {{\n a b.example\n}}\n"));
    let output = folder.migrate(&format!("Corefile {UP} --write --write-imports -o json")).exits(1);
    assert_eq!(errors(&output), ["corefile-removed part:5:1"]);
    assert_eq!(folder.read("Corefile"), main);

    folder.write("part", imported);
    folder.migrate(&format!("Corefile {UP} --write --write-imports")).success().says("Wrote part");
    assert_eq!([folder.read("Corefile"), folder.read("part")], [&main, imported].map(without_upstream));
    folder.check("Corefile --coredns-version 1.8.4").success();
}

#[test]
fn an_import_that_is_out_of_sight_is_named() {
    let folder = Folder::with(&[("Corefile", &format!("{OLD}import /no/such/folder/*.server\n"))]);
    folder.migrate(&format!("Corefile {UP}")).success().says("corefile-not-checked").says("Corefile:8:8");
}

#[test]
fn a_stub_domain_in_an_imported_file_is_not_left_behind_the_catch_all() {
    let main = |first, second| format!(". {{\n {first}\n {second}\n}}\n");
    let (catch_all, import) = ("proxy . 192.0.2.1", "import stub");
    let folder = Folder::with(&[("Corefile", &main(catch_all, import)), ("stub", "\nproxy corp.example 192.0.2.53\n")]);
    let arguments = "Corefile --from 1.3.1 --to 1.12.1 --write --write-imports -o json";
    assert_eq!(findings(&folder.migrate(arguments).exits(1)), ["error corefile-no-equivalent stub:2:1"]);
    assert_eq!(folder.read("Corefile"), main(catch_all, import));

    folder.write("Corefile", main(import, catch_all));
    folder.migrate(arguments).success();
    assert_eq!(folder.read("stub"), "\nforward corp.example 192.0.2.53\n");
    folder.check("Corefile --coredns-version 1.12.1 --strict").success();
}

#[test]
fn a_start_that_is_too_late_for_the_corefile_is_doubted_and_nothing_is_offered() {
    let folder = Folder::with(&[("Corefile", OLD)]);
    let output = folder.migrate("Corefile --from 1.8.4 --to 1.12.1").exits(1).says("for an older release?");
    assert!(!output.stderr.contains("info["), "{output}");
}
