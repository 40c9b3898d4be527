-- Queries on the table `runs`.

-- name: note_task
insert into {ledger}.runs as old (feed_id, day, dag_id, run_id, task_id)
select %(feed_id)s, unnest(%(days)s::date[]), %(dag_id)s, %(run_id)s, %(task_id)s
on conflict (feed_id, day, dag_id, run_id) do update set task_id = excluded.task_id
where old.task_id is distinct from excluded.task_id

-- name: note_button
insert into {ledger}.runs (feed_id, day, dag_id, run_id, button, who)
values (%(feed_id)s, %(day)s, %(dag_id)s, %(run_id)s, %(button)s, %(who)s)
on conflict (feed_id, day, dag_id, run_id) do update set button = excluded.button, who = excluded.who

-- name: runs_of_day
select dag_id, run_id, task_id, button, who, noted_at from {ledger}.runs
where feed_id = %(feed_id)s and day = %(day)s
order by noted_at desc limit %(count)s
