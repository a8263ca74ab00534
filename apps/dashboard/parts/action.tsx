import { useMutation } from '@tanstack/react-query';
import { useId, useRef, type ReactNode } from 'react';
import type { CommandName, Input } from '#contracts';
import { useConnection } from '../live/connection.js';

interface Props<N extends CommandName> {
  label: string;
  question: string;
  command: N;
  inputOf(form: FormData): Input<N>;
  /** What will happen, and any fields. */
  children: ReactNode;
}

/** A button for a command, shown only to those who may send it. It asks first. */
export function Action<N extends CommandName>(props: Props<N>): ReactNode {
  const connection = useConnection();
  const dialog = useRef<HTMLDialogElement>(null);
  const questionId = useId();
  const sending = useMutation({
    mutationFn: (input: Input<N>) => connection.client.command(props.command, input),
    onSuccess() {
      dialog.current?.close();
      void connection.queries.invalidateQueries();
    },
  });
  if (!connection.may(props.command)) return null;
  return (
    <>
      <button onClick={() => dialog.current?.showModal()}>{props.label}</button>
      <dialog ref={dialog} aria-labelledby={questionId} onClose={sending.reset}>
        <form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            sending.mutate(props.inputOf(new FormData(event.currentTarget)));
          }}
        >
          <h2 id={questionId}>{props.question}</h2>
          {props.children}
          {sending.error && (
            <p className="notice bad" role="alert">
              {sending.error.message}
            </p>
          )}
          <div className="tools">
            <button type="button" onClick={() => dialog.current?.close()}>
              Go back
            </button>
            <button className="primary" disabled={sending.isPending}>
              {props.label}
            </button>
          </div>
        </form>
      </dialog>
    </>
  );
}
