use std::path::Path;

use eridis_engine::rules::{Cycle, Measure, Per};
use eridis_engine::{Actor, Command, Site, State, Time};
use eridis_formats::site::{parse, period_in_words, read, to_toml};

const SITE: &str = "timezone = \"Europe/Paris\"\n[[nodes]]\nnames = \"n[1-4]\"\n";

fn site(text: &str) -> Site {
    let site = parse(&format!("{SITE}{text}"), "site").unwrap();
    assert_eq!(parse(&to_toml(&site), "written").unwrap(), site);
    site
}

#[test]
fn the_example_sites_can_be_applied_to_a_new_manager() {
    for name in ["gpu-lab", "teaching-room", "testbed"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../config/{name}.toml"));
        let site = read(&path).unwrap();
        assert!(site.sharing.rules.len() > 1 && !site.sharing.projects.is_empty(), "{name}");
        assert_eq!(parse(&to_toml(&site), "written").unwrap(), site);
        State::default().decide(Time(0), &Actor::System, Command::ApplySite(site.into())).unwrap();
    }
}

#[test]
fn rules_are_read_and_written_back() {
    let sharing = site(
        r#"
        [sharing]
        holidays = ["02-29", 2027-03-29, "2027-12-30..2028-01-02"]
        hook = "/etc/eridis/admit --strict"
        [projects."a.b"]
        members = "u1, u2"
        leads = ["u3"]
        nodes = "n[1-2]"
        others = "Best effort"
        [rules.month]
        per = "Project"
        except_users = ["u3", "@Lyon"]
        every = "month"
        max_gpu_hours = 12.5
        max_energy = "1.5 MWh"
        [exemptions.paper]
        projects = "a.b"
        rules = ["month", "limits"]
        from = "2027-03-01 09:00"
        until = 2027-03-28
        "#,
    )
    .sharing;
    let (project, rule) = (&sharing.projects["a.b"], &sharing.rules["month"]);
    assert_eq!(
        (sharing.holidays.len(), project.members.len(), project.admits_best_effort),
        (6, 3, true)
    );
    assert_eq!((rule.per, rule.every), (Per::Project, Cycle::Month));
    let limits = [Measure::GpuHours, Measure::Energy].map(|it| it.in_units(rule.limits[&it]));
    assert_eq!(limits, [12.5, 1.5e6]);
    let time = sharing.exemptions["paper"].time;
    assert_eq!(format!("{} {}", time.start, time.end), "2027-03-01T08:00:00Z 2027-03-28T22:00:00Z");
}

#[test]
fn hours_are_read_as_people_write_them() {
    for (typed, meant) in [
        (r#""Monday - Friday 9:00–19:00""#, "mon-fri 09:00-19:00"),
        (r#""weekdays 9am-5pm""#, "mon-fri 09:00-17:00"),
        (r#""22:00-06:00""#, "mon-sun 22:00-06:00; holidays 22:00-06:00"),
        (
            r#"["sat-mon", "holidays"]"#,
            "mon 00:00-24:00; sat-sun 00:00-24:00; holidays 00:00-24:00",
        ),
        (r#""tue,wed 14:00-24:00,08:00-12:00""#, "tue-wed 08:00-12:00,14:00-24:00"),
    ] {
        let site = site(&format!("[periods.p]\nhours = {typed}"));
        assert_eq!(period_in_words(&site.sharing.periods["p"]).join("; "), meant);
    }
}

#[test]
fn rules_that_name_nobody_or_contradict_each_other_are_refused_with_their_line() {
    let project = "[projects.p]\nmembers = \"u\"\nnodes = \"n1\"\n";
    let general = "[rules.all]\nmax_nodes = 2\n";
    for (text, cause) in [
        ("[projects.q]".into(), "projects.q: it names nobody"),
        ("[rules.r]\nusers = []\nmax_nodes = 1".into(), "names nobody"),
        ("[rules.r]\nper = \"project\"\nmax_nodes = 1".into(), "binds no project"),
        ("[exemptions.e]\nuntil = 2027-03-01".into(), "names nobody"),
        (format!("{project}[rules.r]\nprojects = \"pp\"\nmax_nodes = 1"), "no project \"pp\""),
        ("[rules.r]\nduring = \"day\"\nmax_nodes = 1".into(), "no period \"day\""),
        (
            "[exemptions.e]\nusers = \"u\"\nrules = \"r\"\nuntil = 2027-03-01".into(),
            "no rule \"r\"",
        ),
        (
            "[exemptions.e]\nusers = \"u\"\nfrom = 2027-03-02\nuntil = 2027-03-01".into(),
            "ends before",
        ),
        ("[rules.r]\nusers = \"u\"".into(), "sets no limit"),
        (
            "[rules.r]\nusers = \"u\"\nexcept_users = \"u\"\nmax_nodes = 1".into(),
            "names and excepts u",
        ),
        ("[rules.r]\nmax_gpu_hours = 5".into(), "begins anew"),
        ("[rules.r]\nevery = \"day\"\nmax_energy = 5".into(), "40kWh"),
        ("[rules.r]\nmax_gpu = 5".into(), "did you mean max_gpus?"),
        ("[periods.p]\nhours = \"mon-fry 9-5\"".into(), "not days and hours"),
        ("[sharing]\nholidays = \"13-45\"".into(), "not a holiday"),
        ("[sharing]\nhook = \"a | b\"".into(), "no shell"),
        (
            format!("{project}[projects.q]\nleads = \"v\"\nnodes = \"n[1-2]\""),
            "n1 belongs to another",
        ),
        (format!("{project}[lending]\nnodes = \"n1\""), "n1 is lent to peers"),
        (
            format!("{general}[rules.vip]\nusers = \"u\"\nmax_nodes = 4"),
            "contradicts rules.all.max_nodes",
        ),
        (
            format!("{general}[rules.ask]\nask_lead = true\nmax_nodes = 2"),
            "asks a lead above 2 nodes",
        ),
        (
            "[limits]\nmax_duration = \"1d\"\n[rules.r]\nmax_duration = \"2d\"".into(),
            "limits.max_duration",
        ),
    ] {
        let error = parse(&format!("{SITE}{text}"), "site").unwrap_err().to_string();
        assert!(error.contains(cause) && error.starts_with("site, line "), "{cause}: {error}");
    }
    let vip = "[rules.vip]\nusers = \"u\"\nmax_nodes = 4\n";
    site(&format!("{general}except_users = \"u\"\n{vip}"));
    site(&format!(
        "{general}{vip}[exemptions.e]\nusers = \"u\"\nrules = \"all\"\nuntil = 2027-03-01"
    ));
}

#[test]
fn an_exemption_from_rules_that_do_not_bind_is_warned_of() {
    let site = site(
        "[projects.p]\nmembers = \"v\"\n[rules.r]\nusers = \"u\"\nprojects = \"p\"\nmax_nodes = 1\n\
         [exemptions.e]\nusers = \"u, v, w\"\nprojects = \"p\"\nrules = \"r\"\nuntil = 2027-03-01",
    );
    assert_eq!(
        eridis_formats::site::warnings(State::default().inventory(), &site),
        ["exemptions.e does nothing for w, whom none of its rules binds"]
    );
}
