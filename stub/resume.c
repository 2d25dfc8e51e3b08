#include "stub/resume.h"

#include "stub/handlers/handlers.h"
#include "stub/recording.h"

static void end_grace(struct server *server)
{
	if (!server->follower && server->collector.following)
		collector_set_following(&server->collector, false);
}

void resume_free(struct dropped_pull *dropped)
{
	snapshot_free(&dropped->state.snapshot);
	timer_free(&dropped->expiry);
	*dropped = (struct dropped_pull){ 0 };
}

static void on_expiry(struct timer *timer)
{
	resume_free(CONTAINER_OF(timer, struct dropped_pull, expiry));
}

static void on_grace_over(struct timer *timer)
{
	struct server *server = CONTAINER_OF(timer, struct server, dropped.expiry);

	end_grace(server);
	timer_set(timer, &server->loop, RESUME_KEEP_SECONDS * NS_PER_SECOND, on_expiry);
}

void resume_put_aside(struct session *session)
{
	struct server *server = session->server;
	struct dropped_pull *dropped = &server->dropped;

	if (!session->pull.token) {
		pull_stop_following(session);
		snapshot_free(&session->pull.snapshot);
		return;
	}
	resume_free(dropped);
	dropped->state = session->pull;
	session->pull = (struct pull_state){ 0 };
	dropped->followed = server->follower == session;
	if (dropped->followed)
		server->follower = NULL;
	if (timer_set(&dropped->expiry, &server->loop, RESUME_FOLLOW_SECONDS * NS_PER_SECOND,
	              on_grace_over) < 0)
		end_grace(server);
}

bool resume_take_over(struct session *session, uint64_t token)
{
	struct server *server = session->server;
	struct dropped_pull *dropped = &server->dropped;
	struct session *other;

	/* The client may have noticed the drop before us. */
	TAILQ_FOREACH(other, &server->sessions, link_in_server) {
		if (other == session || other->pull.token != token)
			continue;
		resume_put_aside(other);
		other->input_ended = true;
		session_hang_up(other);
	}
	session->pull.token = token;
	if (dropped->state.token != token)
		return false;
	if (dropped->followed && !server->follower) {
		if (!server->collector.following)
			collector_set_following(&server->collector, true);
		server->follower = session;
	}
	snapshot_free(&session->pull.snapshot);
	session->pull = dropped->state;
	dropped->state = (struct pull_state){ 0 };
	resume_free(dropped);
	end_grace(server);
	return true;
}
