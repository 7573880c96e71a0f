#!/bin/sh
# context.sh CUSTOMER: what the shop's backend knows of a signed-in customer, as a task's context.
psql -XAt --dbname="$DATABASE_URL" --set=ON_ERROR_STOP=on --set=customer="$1" <<'SQL'
SELECT json_build_object(
  'customer', customer,
  'email', email,
  'orders', json_object_agg(id, json_build_object('charge', charge, 'cents', cents))
)
FROM orders JOIN customers USING (customer)
WHERE customer = :'customer'
GROUP BY customer, email;
SQL
