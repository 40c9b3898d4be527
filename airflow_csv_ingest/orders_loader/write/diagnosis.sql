-- Writes the changes in runs of steps that shrink at a fault and grow after it, and records the rows that the table
-- refuses. A step is one row, or several that can only be written together. It all runs in the server.
#variable_conflict use_variable
declare
    _todo bigint[] := array (select distinct step from {steps} order by step);
    _failed bigint[] := array[]::bigint[];
    _errors text[] := array[]::text[];  -- for each failed step: SQLSTATE, table, column, constraint, message
    _failed_late bigint[];              -- those that only a deferrable constraint refused
    _steps bigint[];                    -- those of the current run
    _lines bigint[];
    _at integer;
    _size integer;
    _taken boolean;
    _count bigint;
    _touched bigint;
    _written bigint := 0;
    _schema text;
    _table text;
    _column text;
    _constraint text;
    _message text;
    _detail text;
begin
    begin
        -- Each run must find its few rows without reading the whole table.
        perform set_config(name, 'off', true) from unnest(array['enable_hashjoin', 'enable_mergejoin']) name;
        {delete};
        {check_deferrable};

        -- A row may need another in a way that the steps do not show, so the failed ones are tried again.
        loop
            _failed := array[]::bigint[];
            _failed_late := array[]::bigint[];
            _errors := array[]::text[];
            _at := 1;
            _size := 1;
            while _at <= cardinality(_todo) and cardinality(_failed) < {most_faults} loop
                _steps := array[]::bigint[];  -- a slice of _todo would copy all of it
                for _place in _at..least(_at + _size - 1, cardinality(_todo)) loop
                    _steps := _steps || _todo[_place];
                end loop;
                begin
                    _taken := false;
                    _touched := 0;
                    {write};
                    _taken := true;
                    {check_deferrable};
                    _written := _written + _touched;
                    _at := _at + _size;
                    _size := least(_size * 2, 16384);
                exception when {row_errors} then
                    if _size = 1 then
                        get stacked diagnostics
                            _schema = schema_name, _table = table_name, _column = column_name,
                            _constraint = constraint_name, _message = message_text, _detail = pg_exception_detail;
                        -- For a key's error, the detail names the key. For others, it may list the whole row.
                        if sqlstate in ('23503', '23505', '23P01') and _detail <> '' then
                            _message := _message || '. ' || left(_detail, 200);
                        end if;
                        _failed := _failed || _todo[_at];
                        _errors := _errors || array[
                            sqlstate, format('%I.%I', _schema, _table), _column, _constraint, _message]::text;
                        if _taken then
                            _failed_late := _failed_late || _todo[_at];
                        end if;
                        _at := _at + 1;
                    end if;
                    _size := greatest(_size / 4, 1);
                end;
            end loop;
            exit when cardinality(_failed) in (0, cardinality(_todo), {most_faults});
            -- Backwards, which untangles a chain that runs against the file's order in one go.
            _todo := array (select step from unnest(_failed) with ordinality f (step, place) order by place desc);
        end loop;

        -- A deferred constraint may take together what it refuses alone, such as a debit and its credit.
        _steps := _failed_late;
        if cardinality(_steps) > 1 then
            begin
                _touched := 0;
                {write};
                {check_deferrable};
                _written := _written + _touched;
            exception when {row_errors} then
                _steps := array[]::bigint[];
            end;
        else
            _steps := array[]::bigint[];
        end if;

        if not {keep} then
            raise sqlstate 'CI001';
        end if;
    exception when sqlstate 'CI001' then
        null;
    end;

    perform set_config('csv_ingest.rows_written', _written::text, true);

    insert into {faults} (line, column_name, reason, detail, error_code)
    with errors as (
        select step, error[1] as code, error[2] as table_name, nullif(error[3], '') as column_name,
               nullif(error[4], '') as constraint_name, translate(error[5], E'\r\n', '  ') as message
        from unnest(_failed, _errors) f (step, packed), lateral (select packed::text[] as error) unpacked
        where step not in (select unnest(_steps))
    ), constraints as (
        select distinct on (relation, name) format('%I.%I', nspname, relname) as table_name, name, (
            select string_agg(attname, ', ' order by attnum) from pg_attribute
            where attrelid = relation and attnum = any (numbers)) as column_names
        from (
            select conrelid, conname, conkey from pg_constraint
            union all
            select indrelid, relname, indkey::int2[] from pg_index join pg_class on oid = indexrelid
        ) named (relation, name, numbers)
        join pg_class c on c.oid = relation
        join pg_namespace n on n.oid = relnamespace
        where relation in (select {table} union select relid from pg_partition_tree({table}))
    )
    select s.line,
           coalesce(e.column_name, c.column_names),
           case when count(*) over (partition by s.step) > 1 then 'or a row that must go in with it ' else '' end
           || case
               when c.name is null then 'is refused by the table'
               when code = '23503' then 'violates the foreign key ' || c.name
               when code = '23505' then 'is not unique, as ' || c.name || ' requires'
               when code = '23514' then 'violates the check constraint ' || c.name
               else 'violates the constraint ' || c.name
           end,
           message,
           code
    from errors e
    join {steps} s on s.step = e.step
    left join constraints c on c.table_name = e.table_name and c.name = e.constraint_name;
end
