import { useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { useConnection } from '../live/connection.js';

const { timeZone: LOCAL_ZONE } = Intl.DateTimeFormat().resolvedOptions();

/** UTC comes first, since `berth audit` reads a time without a zone so. */
export function GoToTime({ onFound }: { onFound(position: number): void }): ReactNode {
  const { client } = useConnection();
  const search = useMutation({
    mutationFn: (form: FormData) =>
      client.query('moment.find', {
        atMs: Date.parse(`${String(form.get('time'))}${String(form.get('zone'))}`),
      }),
    onSuccess: ({ position }) => onFound(position),
  });
  return (
    <form
      className="tools"
      onSubmit={(event) => {
        event.preventDefault();
        search.mutate(new FormData(event.currentTarget));
      }}
    >
      {search.error && (
        <span className="notice bad" role="alert">
          {search.error.message.replace(/^atMs: /, '')}
        </span>
      )}
      <input
        name="time"
        type="datetime-local"
        step={1}
        min="1971-01-01T00:00"
        max="9999-01-01T00:00"
        aria-label="Time"
        required
      />
      <select name="zone" aria-label="Time zone">
        <option value="Z">UTC</option>
        {LOCAL_ZONE !== 'UTC' && <option value="">{LOCAL_ZONE}</option>}
      </select>
      <button>Go to time</button>
    </form>
  );
}
