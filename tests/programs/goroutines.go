// Goroutines that hand a number back and forth, and a thousand that end at once.
package main

const turns = 1000

//go:noinline
func probe() {}

//go:noinline
func ping(out chan<- int, in <-chan int, done chan<- int) {
	for i := 0; i < turns; i++ {
		out <- i
		<-in
		probe()
	}
	done <- 0
}

//go:noinline
func pong(in <-chan int, out chan<- int) {
	for i := range in {
		probe()
		out <- i
	}
}

//go:noinline
func brief(done chan<- int) {
	probe()
	done <- 0
}

func main() {
	there, back, done := make(chan int), make(chan int), make(chan int)
	go ping(there, back, done)
	go pong(there, back)
	for i := 0; i < turns; i++ {
		go brief(done)
		<-done
	}
	<-done
}
