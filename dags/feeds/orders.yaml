name: orders
dag_id: load_daily_orders
schedule: "0 6 * * *"
start_date: 2026-10-01

source:
  root: ../incoming
  file: orders-{date}.csv
  ready: rename  # the vendor uploads under a temporary name

target:
  table: public.orders
  key: [order_id]

columns:
  order_id: bigint
  customer: text
  status: text
  amount: "numeric(12,2)"
  ordered_at: timestamptz
