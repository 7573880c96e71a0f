#!/usr/bin/env bash
# Makes the bucket, the tables, two customers, and three orders that were paid by card.
set -euo pipefail
shopt -s inherit_errexit

# create OBJECT FIELD...: prints the new Stripe object's id.
create() {
  local field fields=()
  for field in "${@:2}"; do fields+=(--data "$field"); done
  curl --fail --silent --show-error --oauth2-bearer "$STRIPE_KEY" "${fields[@]}" "$STRIPE_URL/v1/$1" |
    python3 -c 'import json, sys; print(json.load(sys.stdin)["id"])'
}

charge() {
  local card
  card=$(create payment_methods type=card card\[{number]=4242424242424242,exp_month]=12,exp_year]=2040,cvc]=123})
  create charges currency=usd "amount=$1" "source=$card"
}

curl --config s3.curlrc --request PUT "$RECEIPTS_URL"
mug=$(charge 1200)
desk=$(charge 48000)
lamp=$(charge 3500)
psql -Xq --dbname="$DATABASE_URL" --set=ON_ERROR_STOP=on --set={mug="$mug",desk="$desk",lamp="$lamp"} <<'SQL'
CREATE TABLE customers (customer text PRIMARY KEY, email text NOT NULL);
CREATE TABLE orders (id text PRIMARY KEY, customer text REFERENCES customers, item text, cents integer, charge text);
CREATE TABLE refunds (order_id text PRIMARY KEY REFERENCES orders, cents integer NOT NULL);
INSERT INTO customers VALUES ('c1', 'c1@example.com'), ('c2', 'c2@example.com');
INSERT INTO orders VALUES
  ('1001', 'c1', 'mug', 1200, :'mug'), ('1002', 'c1', 'desk', 48000, :'desk'), ('2001', 'c2', 'lamp', 3500, :'lamp');
SQL
