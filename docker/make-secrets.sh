#!/bin/sh
# Makes what compose.secure.yaml needs, unless it is there: a certificate for each node, and a
# password for the user admin. Each node's volume is mounted at FOLDER/NODE.
#   make-secrets.sh FOLDER NODE...
set -eu
cd "$1"
shift
umask 077

# The cluster keeps the password of its first start, so this outlasts the certificates.
[ -s admin/password ] || openssl rand -hex 24 >admin/password
password=$(cat admin/password)

is_whole=yes
for folder in admin "$@"; do
  [ -e "$folder/done" ] || is_whole=no
done
[ $is_whole = no ] || exit 0
rm -f ./*/done

# The authority's key goes with this folder, so nobody can make a fourth node's certificate.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

certify() {
  openssl req -config /dev/null -x509 -days 3650 -noenc -newkey ec \
    -pkeyopt ec_paramgen_curve:P-256 "$@" 2>"$scratch/log" || { cat "$scratch/log" >&2; exit 1; }
}

certify -subj "/CN=Ottla compose CA" -keyout "$scratch/ca.key" -out admin/ca.pem \
  -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign

for node in "$@"; do
  certify -subj "/CN=$node" -CA admin/ca.pem -CAkey "$scratch/ca.key" \
    -keyout "$scratch/key.pem" -out "$scratch/certificate.pem" \
    -addext basicConstraints=critical,CA:FALSE -addext keyUsage=critical,digitalSignature \
    -addext extendedKeyUsage=serverAuth,clientAuth \
    -addext "subjectAltName=DNS:$node,DNS:localhost,IP:127.0.0.1"
  cat "$scratch/key.pem" "$scratch/certificate.pem" >"$node/node.pem"
  cp admin/ca.pem "$node/ca.pem"
  echo "ottla.scram.initial.users=SCRAM-SHA-512=[name=admin,password=$password]" \
    >"$node/server.properties"
done

# One file that Ottla's commands and Kafka's own tools both read, wherever it is copied to.
cat >admin/client.properties <<END
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\
  username="admin" password="$password";
ssl.truststore.type=PEM
ssl.truststore.certificates=$(awk '{ printf "%s\\n", $0 }' admin/ca.pem)
END

[ "$(id -u)" != 0 ] || chown -R 1000 admin "$@" # The image's user.
for folder in admin "$@"; do
  touch "$folder/done"
done
echo "Made certificates for $*"
