import datetime
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509 import NameAttribute, NameOID, RelativeDistinguishedName

from ottla.protocol.principals import MappingRules, subject_of
from ottla.protocol.settings.definition import InvalidSetting
from support.tools import program

CN, ORGANIZATION = NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME
SUBJECTS = {
    "CN=alice,O=Acme,C=CH": [
        [(NameOID.COUNTRY_NAME, "CH")],
        [(ORGANIZATION, "Acme")],
        [(CN, "alice")],
    ],
    r"CN=alice\,O\=Acme": [[(CN, "alice,O=Acme")]],
    r"CN=\ \#Zoë \"\+\<\>\;\\\ ": [[(CN, ' #Zoë "+<>;\\ ')]],
    "CN=a+O=b": [[(CN, "a"), (ORGANIZATION, "b")]],
    "1.2.840.113549.1.9.1=#1603614062,UID=7,DC=org": [
        [(NameOID.DOMAIN_COMPONENT, "org")],
        [(NameOID.USER_ID, "7")],
        [(NameOID.EMAIL_ADDRESS, "a@b")],
    ],
    "": [],
}
PRINT_SUBJECTS = """
public class Subjects {
    public static void main(String[] none) throws Exception {
        var factory = java.security.cert.CertificateFactory.getInstance("X.509");
        for (var each : factory.generateCertificates(System.in)) {
            var name = ((java.security.cert.X509Certificate) each).getSubjectX500Principal();
            System.out.write((name.getName() + "\\n").getBytes("UTF-8"));
        }
    }
}
"""


def certificate(names, encoding=serialization.Encoding.DER):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime(2030, 1, 1)
    subject = [RelativeDistinguishedName(NameAttribute(*a) for a in name) for name in names]
    issuer = x509.Name([NameAttribute(CN, "issuer")])
    builder = x509.CertificateBuilder(issuer, x509.Name(subject), key.public_key(), 1, now, now)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("a")]), True)
    return builder.sign(key, hashes.SHA256()).public_bytes(encoding)


@pytest.mark.parametrize(("spelt", "names"), SUBJECTS.items())
def test_a_subject_is_spelt_with_its_escapes(spelt, names):
    assert subject_of(certificate(names)) == spelt


@pytest.mark.jvm
def test_java_spells_them_the_same(tmp_path):
    program("javac")
    (source := tmp_path / "Subjects.java").write_text(PRINT_SUBJECTS)
    given = b"".join(certificate(each, serialization.Encoding.PEM) for each in SUBJECTS.values())
    printed = subprocess.check_output([program("java"), source], input=given)
    assert printed.decode().splitlines() == list(SUBJECTS)


@pytest.mark.parametrize(
    ("rules", "user"),
    [
        ("DEFAULT", "CN=Ann,OU=Ops/Eu"),
        ("RULE:^CN=(.*?),OU=Ops.*$/$1/", "Ann"),
        (r"RULE:CN=x/no/, RULE:CN=(?<name>\w+),OU=Ops\/(.*)/${name}@$2\/\$/L ,DEFAULT", "ann@eu/$"),
        ("RULE:CN=(Ann)/$1/U", None),
    ],
)
def test_the_first_rule_that_matches_all_of_a_subject_names_the_user(rules, user):
    assert MappingRules(rules).user("CN=Ann,OU=Ops/Eu") == user


@pytest.mark.parametrize("rules", ["RULE:a/b", "RULE:(/b/", "DEFAULT,other"])
def test_a_bad_rule_is_refused(rules):
    with pytest.raises(InvalidSetting, match=r"ssl\.principal\.mapping\.rules"):
        MappingRules(rules)
