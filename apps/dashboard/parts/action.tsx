import { useMutation } from '@tanstack/react-query';
import { useEffect, useId, useRef, type FormEvent, type ReactNode } from 'react';
import { BerthError, type CommandName, type Input, type Result } from '#contracts';
import { useConnection } from '../live/connection.js';
import { Store, useStore } from '../live/store.js';
import { notice } from '../shell/notice.js';
import { useAt, visits } from '../shell/route.js';

interface Props<N extends CommandName = CommandName> {
  label: string;
  question: string;
  command: N;
  inputOf(form: FormData): Input<N>;
  onDone?(result: Result<N>): void;
  /** What will happen, and any fields. */
  children: ReactNode;
}

/**
 * The action that is being confirmed, as it was when its button was pressed. The page under it follows the ledger, and
 * may swap or remove that button, so the confirmation is no part of the page.
 */
const asked = new Store<Props | undefined>(undefined);
visits.subscribe(() => asked.set(undefined));

/** A button for a command, shown only in the present and to those who may send it. It asks first. */
export function Action<N extends CommandName>(props: Props<N>): ReactNode {
  const mayAsk = useConnection().may(props.command);
  if (useAt() !== undefined || !mayAsk) return null;
  return <button onClick={() => asked.set(props)}>{props.label}</button>;
}

function Dialog({ action }: { action: Props }): ReactNode {
  const { client, queries } = useConnection();
  const dialog = useRef<HTMLDialogElement>(null);
  const questionId = useId();
  /** The last try, unless it was answered. Trying again under its key acts once. */
  const unanswered = useRef<{ json: string; key: string; sending: AbortController }>(undefined);
  const { mutate, error, isPending } = useMutation({
    // Each press sends once. A try that came later by itself could reach the cluster after "Go back".
    async mutationFn(input: Input<CommandName>) {
      const json = JSON.stringify(input);
      const key =
        unanswered.current?.json === json
          ? unanswered.current.key
          : crypto.getRandomValues(new Uint32Array(4)).join('-');
      const { sending } = (unanswered.current = { json, key, sending: new AbortController() });
      try {
        const result = await client.command(action.command, input, {
          key,
          retryForMs: 0,
          signal: sending.signal,
        });
        unanswered.current = undefined;
        return result;
      } catch (failure) {
        if (failure instanceof BerthError && !failure.retryable) unanswered.current = undefined;
        throw failure;
      }
    },
    onSuccess(result) {
      dialog.current?.close();
      void queries.invalidateQueries();
      action.onDone?.(result);
    },
  });
  useEffect(() => {
    dialog.current?.showModal();
    return () => {
      if (!unanswered.current) return;
      unanswered.current.sending.abort();
      notice.set(
        `"${action.label}" got no answer and will not be sent again. Check whether it took effect: ${action.question}`,
      );
    };
  }, [action]);

  function onSubmit(event: FormEvent<HTMLFormElement>): void {
    event.preventDefault();
    mutate(action.inputOf(new FormData(event.currentTarget)));
  }
  return (
    <dialog ref={dialog} aria-labelledby={questionId} onClose={() => asked.set(undefined)}>
      <form className="stack" onSubmit={onSubmit}>
        <h2 id={questionId}>{action.question}</h2>
        {action.children}
        {error && (
          <p className="notice bad" role="alert">
            {error.message}
          </p>
        )}
        <div className="tools">
          <button type="button" onClick={() => dialog.current?.close()}>
            Go back
          </button>
          <button className="primary" disabled={isPending}>
            {action.label}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Confirmation(): ReactNode {
  const action = useStore(asked);
  useEffect(() => () => asked.set(undefined), []);
  return action && <Dialog action={action} />;
}
